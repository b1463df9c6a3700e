import jsonschema

from diglot.app.http.app import create_routes

UNLISTED = ("/playground", "/docs", "/openapi.json")


def test_the_document_lists_every_route_of_the_api(server):
    paths = server.http.get("/openapi.json").json()["paths"]
    listed = {(method.upper(), path) for path, methods in paths.items() for method in methods}
    assert listed == {
        (method, route.path_format)
        for route in create_routes()
        for method in route.methods - {"HEAD"}
        if not route.path.startswith(UNLISTED)
    }


def test_each_example_fits_its_schema_and_runs(server):
    document = server.http.get("/openapi.json").json()
    for path in ("/generate", "/v1/completions", "/v1/chat/completions"):
        schema = document["paths"][path]["post"]["requestBody"]["content"]["application/json"]
        name = schema["schema"]["$ref"].rpartition("/")[2]
        (example,) = document["components"]["schemas"][name]["examples"]
        validator = jsonschema.Draft202012Validator(document | schema["schema"])
        assert validator.is_valid(example) and not validator.is_valid({})
        assert server.post(path, example).status_code == 200
