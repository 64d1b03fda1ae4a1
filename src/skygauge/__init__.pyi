from .archive.dataframe import read_results as read_results
from .archive.dataframe import to_dataframe as to_dataframe
from .archive.workflow import ArchiveSummary as ArchiveSummary
from .archive.workflow import analyze_archive as analyze_archive
from .camera.lens import Equirectangular as Equirectangular
from .camera.lens import Fisheye as Fisheye
from .camera.lens import Pinhole as Pinhole
from .core.errors import InputError as InputError
from .core.errors import SkygaugeError as SkygaugeError
from .core.errors import UsageError as UsageError
from .core.record import Record as Record
from .models.prompt import Prompt as Prompt
from .patches.features import patch_features as patch_features
from .pipeline.api import analyze as analyze
from .pipeline.api import analyze_many as analyze_many
from .pipeline.api import analyze_sequence as analyze_sequence
from .pipeline.calibration import Calibration as Calibration
from .pipeline.calibration import calibrate as calibrate
from .pipeline.camera_file import Camera as Camera
from .pipeline.daylight_batch import DaylightResult as DaylightResult
from .pipeline.daylight_batch import analyze_daylight as analyze_daylight
from .pipeline.daylight_exports import export_daylight as export_daylight
from .pipeline.mean_flow import compute_mean_flow as compute_mean_flow
from .pipeline.result import Sky as Sky

__version__: str
