"""The types in which a file with no header can hold ids."""

ID_DTYPES = ("uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64")
DEFAULT_DTYPE = "uint16"


def wider_dtype(rows: int) -> str:
    return "uint16" if rows <= 1 << 16 else "int32"
