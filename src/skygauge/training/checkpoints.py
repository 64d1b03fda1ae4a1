"""Lightning checkpoints as safetensors with a JSON header, so that resuming loads no pickle."""

import json
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins import CheckpointIO
from safetensors import safe_open
from safetensors.torch import save_file

from skygauge.core.files import atomic_write_path


class SafeCheckpoints(CheckpointIO):
    """Writes atomically, so that a killed process leaves no partial checkpoint."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        """Write the tensors, and the structure around them as metadata."""
        tensors: dict[str, torch.Tensor] = {}

        def encode(value: Any) -> Any:
            if isinstance(value, torch.Tensor):
                tensors[key := str(len(tensors))] = value.detach().cpu().contiguous().clone()
                return {"tensor": key}
            if isinstance(value, dict):  # as pairs, because an optimiser's keys are integers
                return {"pairs": [[key, encode(item)] for key, item in value.items()]}
            return [encode(item) for item in value] if isinstance(value, list | tuple) else value

        structure = json.dumps(encode(checkpoint), default=str)
        with atomic_write_path(Path(path)) as partial:
            save_file(tensors, partial, {"structure": structure})

    def load_checkpoint(self, path: Any, map_location: Any = None, weights_only: bool | None = None) -> Any:
        """Return the checkpoint, on the CPU."""
        with safe_open(path, "pt") as file:

            def decode(value: Any) -> Any:
                if isinstance(value, dict) and "tensor" in value:
                    return file.get_tensor(value["tensor"]).clone()
                if isinstance(value, dict):
                    return {key: decode(item) for key, item in value["pairs"]}
                return [decode(item) for item in value] if isinstance(value, list) else value

            return decode(json.loads(file.metadata()["structure"]))

    def remove_checkpoint(self, path: Any) -> None:
        """Delete a checkpoint that is no longer among the best."""
        Path(path).unlink(missing_ok=True)
