from .analysis.store import read_study as read_study
from .errors import InputError as InputError
from .geometry.surface import Surface as Surface
from .io.meshes import read_mesh as read_mesh
from .io.meshes import write_mesh as write_mesh
from .jobs.analyze import analyze as analyze
from .jobs.atlas import atlas as atlas
from .jobs.demo import demo as demo
from .jobs.evaluate import evaluate as evaluate
from .jobs.evaluate_generated import evaluate_generated as evaluate_generated
from .jobs.generate import generate as generate
from .jobs.manifest import manifest as manifest
from .jobs.preprocess import preprocess as preprocess
from .jobs.register import register as register
from .jobs.results import BatchResult as BatchResult
from .jobs.results import CaseResult as CaseResult
from .jobs.score import score as score
from .jobs.synthesize import synthesize as synthesize
from .jobs.template import template as template
from .jobs.train import train as train
from .jobs.transfer import transfer as transfer
from .registration.folder import RegisteredFolder as RegisteredFolder
from .report.folders import write_report as write_report
from .settings import FitSettings as FitSettings

__version__: str
