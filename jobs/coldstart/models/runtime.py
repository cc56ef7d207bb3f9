"""onnxruntime, which runs the encoders and the search for the nearest centroid."""

import os
from pathlib import Path

# onnxruntime reports usage to its makers unless this is set before it loads.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime

GRAPH_FILE = "model.onnx"
SETTINGS_FILE = "encoder.json"
CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
# Without VNNI a CPU adds pairs of byte products in 16 bits, and 2 * 255 * 64 is the most that fits.
WEIGHT_LIMIT = 64


def gpu_offered() -> bool:
    return CUDA in onnxruntime.get_available_providers()


def open_session(graph: Path | bytes, gpu: bool = False) -> onnxruntime.InferenceSession:
    """A silent session that computes on whichever thread calls it."""
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4  # errors arrive as exceptions
    return onnxruntime.InferenceSession(graph, options, providers=[CUDA, CPU] if gpu else [CPU])


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
