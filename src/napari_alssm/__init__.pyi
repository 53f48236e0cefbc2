from .errors import InputError as InputError
from .geometry.outline import Outline as Outline
from .io.dataset import read_dataset as read_dataset
from .io.outlines import read_outlines as read_outlines
from .io.outlines import write_outlines as write_outlines
from .io.radiograph import Radiograph as Radiograph
from .io.radiograph import read_radiograph as read_radiograph
from .model.file import load_model as load_model
from .model.model import Model as Model
from .plugin.show import show as show
from .result import Result as Result
from .training.train import train as train

__version__: str
