"""The API's OpenAPI description. Nothing here is imported until someone asks for it.

Paths, query parameters and specs are read from the routes, views and models that serve them.
`areas/` adds what those cannot tell: what each operation does, and the shape of its reply.
"""
