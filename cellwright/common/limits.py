"""What one request may hold. The client checks it too, so as not to send more."""

MAX_BYTES = 8 * 2**20
TOO_LARGE = f"Too large: the size limit is {MAX_BYTES // 2**20} MiB a request."
