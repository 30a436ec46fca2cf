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
