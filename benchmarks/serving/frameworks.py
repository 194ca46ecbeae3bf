# mypy: ignore-errors
# The libraries here are installed in the peers' environment only.
"""Other serving frameworks, each tuned as far as we could.

python -m benchmarks.serving.frameworks NAME PORT ARGUMENT...
"""

import os
import sys

import mosec

from benchmarks.serving.plain_model import PlainModel
from fenlei_serve.process import settle


class FastTextWorker(mosec.Worker):
    """Plain UTF-8 in and out, which is quicker than mosec's default of JSON."""

    def __init__(self):
        super().__init__()
        self.model = PlainModel(os.environ["FASTTEXT_MODEL"])

    def deserialize(self, data):
        return data.decode()

    def forward(self, data):
        return self.model.predict(data)

    def serialize(self, data):
        return data.encode()


def fasttext_mosec(port, batch, path):
    sys.argv[1:] = ["--address", "127.0.0.1", "--port", port, "--log-level", "error"]
    os.environ["FASTTEXT_MODEL"] = path
    server = mosec.Server()
    server.append_worker(FastTextWorker, max_batch_size=int(batch), max_wait_time=1)
    server.run()


def fasttext_fastapi(port, path):
    """On the loop itself, with typed messages, and no logs, limits or metrics."""
    import uvicorn
    from fastapi import FastAPI
    from pydantic import BaseModel

    class Request(BaseModel):
        text: str

    class Reply(BaseModel):
        label: str
        score: float

    app, model = FastAPI(), PlainModel(path)

    @app.post("/v1/classify")
    async def classify(request: Request) -> Reply:
        (marks,), (scores,) = model.find([request.text])
        return Reply(label=model.names[marks[0]], score=scores.item(0))

    settle()
    quiet = {"access_log": False, "log_level": "error", "proxy_headers": False}
    uvicorn.run(app, port=int(port), loop="uvloop", http="httptools", **quiet)


def mlserver(port, path):
    """The same file on our own fastest backend, with no worker hop, logs or metrics."""
    import uvloop
    from mlserver import MLModel, MLServer, ModelSettings, Settings
    from mlserver.types import InferenceResponse, ResponseOutput

    import fenlei

    class Runtime(MLModel):
        async def load(self):
            self.model = fenlei.load(path)
            settle()
            return True

        async def predict(self, payload):
            labels = self.model.predict([cell.decode() for cell in payload.inputs[0].data])
            cells = [(label or "").encode() for label in labels]
            output = ResponseOutput(name="label", shape=[len(cells)], datatype="BYTES", data=cells)
            return InferenceResponse(model_name=self.name, outputs=[output])

    globals()["Runtime"] = Runtime  # MLServer finds it again by name

    async def run():
        settings = Settings(
            host="127.0.0.1",
            grpc_port=int(port),
            http_port=0,
            metrics_endpoint=None,
            parallel_workers=0,
            debug=False,
        )
        await MLServer(settings).start([ModelSettings(name="model", implementation=Runtime)])

    uvloop.run(run())


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
