"""A small client of the two gRPC services."""

import grpc

from diglot.schemas.grpc import completion_pb2 as pb

COMPLETE = "/completion.CompletionService/Complete"
COMPLETE_STREAM = "/completion.CompletionStreamService/CompleteStream"


class GrpcClient:
    """`unary` and `streaming` are the bare methods, for metadata, deadlines and futures."""

    def __init__(self, address, credentials=None, options=()):
        options = [("grpc.enable_http_proxy", 0), *options]
        if credentials:
            self.channel = grpc.secure_channel(address, credentials, options)
        else:
            self.channel = grpc.insecure_channel(address, options)
        codecs = pb.CompletionRequest.SerializeToString, pb.CompletionResponse.FromString
        self.unary = self.channel.unary_unary(COMPLETE, *codecs)
        self.streaming = self.channel.unary_stream(COMPLETE_STREAM, *codecs)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.channel.close()

    def complete(self, prompt, **fields):
        return self.unary(pb.CompletionRequest(prompt=prompt, **fields), timeout=120)

    def stream(self, prompt, **fields):
        return self.streaming(pb.CompletionRequest(prompt=prompt, **fields), timeout=120)


def failure_of(call):
    """The `RpcError` that a function raises."""
    try:
        call()
    except grpc.RpcError as error:
        return error
    raise AssertionError("the call did not fail")
