"""An ONNX file behind MLServer. Run as a script, it writes the gRPC requests."""

import asyncio
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.grpc.dataplane_pb2 import ModelInferRequest
from mlserver.types import InferenceRequest, InferenceResponse


class Plain(MLModel):
    async def load(self) -> bool:
        parameters = self.settings.parameters
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = parameters.extra["threads"]
        provider, settings = "CPUExecutionProvider", {}
        if parameters.extra["device"] == "cuda":
            onnxruntime.preload_dlls()
            provider, settings = "CUDAExecutionProvider", {"use_tf32": 0}
        self.session = onnxruntime.InferenceSession(parameters.uri, options, [(provider, settings)])
        return self.session.get_providers()[0] == provider

    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        inputs = {each.name: NumpyCodec.decode_input(each) for each in payload.inputs}
        scores = (await asyncio.to_thread(self.session.run, ["scores"], inputs))[0]
        output = NumpyCodec.encode_output("scores", (scores - scores.mean()) / scores.std())
        return InferenceResponse(model_name=self.name, outputs=[output])


def write_requests(arrays: Path) -> None:
    """The protocol has two encodings of a float tensor; the benchmark takes the quicker."""
    typed, raw = ModelInferRequest(model_name="plain"), ModelInferRequest(model_name="plain")
    for name, values in np.load(arrays).items():
        tensor = {"name": name, "datatype": "FP32", "shape": values.shape}
        typed.inputs.add(**tensor).contents.fp32_contents.extend(values.ravel().tolist())
        raw.inputs.add(**tensor)
        raw.raw_input_contents.append(values.tobytes())
    arrays.with_suffix(".typed").write_bytes(typed.SerializeToString())
    arrays.with_suffix(".raw").write_bytes(raw.SerializeToString())


if __name__ == "__main__":
    write_requests(Path(sys.argv[1]))
