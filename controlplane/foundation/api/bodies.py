"""Request bodies: JSON or YAML whatever their Content-Type says, or several uploaded files."""

from io import BytesIO

from django.core.files.uploadhandler import MemoryFileUploadHandler
from django.http import HttpRequest
from django.http.multipartparser import MultiPartParser, MultiPartParserError

from controlplane.foundation.documents import MAX_BYTES, check_size
from controlplane.foundation.errors import Invalid

Files = list[tuple[str | None, bytes]]


def read_body(request: HttpRequest) -> Files:
    """The body as (name, content) pairs; only uploaded files have a name."""
    declared = request.META.get("CONTENT_LENGTH") or ""
    if declared.isdecimal():
        check_size(int(declared))
    # Django does not read a chunked body, which has no length, so take it from the WSGI server.
    is_chunked = not declared and request.META.get("wsgi.input_terminated")
    content = (request.META["wsgi.input"] if is_chunked else request).read(MAX_BYTES + 1)
    check_size(len(content))
    if content and request.content_type == "multipart/form-data":
        return _uploads(request, content)
    return [(None, content)]


def _uploads(request: HttpRequest, content: bytes) -> Files:
    headers = {"CONTENT_TYPE": request.META["CONTENT_TYPE"], "CONTENT_LENGTH": len(content)}
    try:
        parser = MultiPartParser(headers, BytesIO(content), [MemoryFileUploadHandler()])
        fields, uploads = parser.parse()
    except MultiPartParserError as error:
        raise Invalid.at("", f"The upload cannot be read: {error}") from None
    if fields:
        raise Invalid.at("", "Send JSON or YAML as the body, or upload files: curl -F f=@job.yaml")
    return [(file.name, file.read()) for _, files in uploads.lists() for file in files]
