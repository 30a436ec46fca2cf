"""Plain values that are stored in JSON columns and shown by the API as they are."""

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
