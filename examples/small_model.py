"""Train a small knee model on simulated radiographs. The other examples share it.

Each example takes the path of a knee model as its argument. Without one, this model is trained the first
time and kept in the current folder.
"""

import sys
import tempfile
from pathlib import Path

import napari_alssm as alssm


def load_or_train() -> alssm.Model:
    path = Path(sys.argv[1] if len(sys.argv) > 1 else "example-knee.alssm")
    if len(sys.argv) == 1 and not path.exists():
        print(f"Training {path}, which takes about a minute.")
        with tempfile.TemporaryDirectory() as folder:
            dataset = alssm.write_phantoms(Path(folder, "knees"), "knee", 15, seed=1)
            alssm.train(dataset, steps=200, encoder=None).save(path)
    return alssm.load_model(path)


if __name__ == "__main__":
    card = load_or_train().card
    print(f"Held-out error {card.error:.2f} px; the 90% band holds {card.coverage:.0%} of the outline.")
