"""Train the shipped matte model: python recipes/train_matte.py OUTPUT_DIRECTORY DATASET...

The shipped one uses ade20k, stanford, mountains, swimseg and transient.
"""

import sys
from pathlib import Path

from skygauge.datasets.credits import read_credits
from skygauge.datasets.index import read_datasets
from skygauge.segmentation.matte import train_matte

output_directory, *datasets = map(Path, sys.argv[1:])
train_matte(read_datasets(datasets), output_directory, credits=read_credits(Path(__file__).with_name("credits.csv")))
