from .anatomy.reader import load_anatomy as load_anatomy
from .errors import InputError as InputError
from .evaluation.evaluate import evaluate as evaluate
from .geometry.outline import Outline as Outline
from .io.dataset import read_dataset as read_dataset
from .io.outlines import read_outlines as read_outlines
from .io.outlines import write_outlines as write_outlines
from .io.radiograph import Radiograph as Radiograph
from .io.radiograph import read_radiograph as read_radiograph
from .measure.joints import measure_outlines as measure_outlines
from .model.file import load_model as load_model
from .model.model import Model as Model
from .phantom.dataset import write_phantoms as write_phantoms
from .phantom.finger import simulate_finger as simulate_finger
from .phantom.knee import simulate_knee as simulate_knee
from .plugin.layers.show import show as show
from .result import Result as Result
from .study.cohort.run import measure_cohort as measure_cohort
from .study.cohort.settings import MeasureSettings as MeasureSettings
from .study.record.file import read_result as read_result
from .study.record.file import write_result as write_result
from .study.review.study import open_study as open_study
from .training.train import train as train

__version__: str
