"""The endpoint that FastAPI's tutorial leads to, and an empty route."""

import os

import numpy as np
import onnxruntime
from fastapi import FastAPI
from pydantic import BaseModel

app = FastAPI()
session = onnxruntime.InferenceSession(
    os.environ["PLAIN_GRAPH"], providers=["CPUExecutionProvider"]
)


class Day(BaseModel):
    instruments: list[str]
    features: list[list[list[float]]]
    market: list[float]


@app.get("/empty")
async def empty() -> None:
    return None


@app.post("/rank")
def rank(day: Day) -> dict[str, float]:
    inputs = {name: np.array(getattr(day, name), np.float32) for name in ("features", "market")}
    scores = session.run(["scores"], inputs)[0]
    return dict(
        zip(day.instruments, ((scores - scores.mean()) / scores.std()).tolist(), strict=True)
    )
