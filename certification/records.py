"""The base of values that are stored in JSON columns and served unchanged by the API."""

from typing import Self

import msgspec

from controlplane.foundation.schema import Json


class Record(msgspec.Struct, rename="camel"):
    def dump(self) -> Json:
        data: Json = msgspec.json.decode(msgspec.json.encode(self))
        return data

    @classmethod
    def load(cls, data: Json) -> Self:
        return msgspec.convert(data, cls, str_keys=True)

    @classmethod
    def json_schema(cls) -> Json:
        """The schema of `dump()`, for a record that holds no other record."""
        schema = msgspec.json.schema_components([cls])[1][cls.__name__]
        return {key: schema[key] for key in ("type", "properties", "required")}
