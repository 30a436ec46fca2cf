"""The size limit of a request, which the client checks before it sends."""

MAX_BYTES = 8 * 2**20
TOO_LARGE = f"Too large: the size limit is {MAX_BYTES // 2**20} MiB a request."
