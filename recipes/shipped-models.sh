#!/bin/sh
# Trains the shipped sky model from the data sets that docs/models.md lists.
#   recipes/shipped-models.sh DATA WORK
# DATA has one directory per data set. The result is WORK/weights/sky, without a descriptor.
# The indices of ccsn and ccsn_more need the column genus, which is the first two letters of each file name.
# The shipped weights saw some augmentations only in their last stages, so a rerun gives a similar model, not the same.
set -eu
recipes=$(dirname "$0")
data=$1
work=$2
names="ccsn ccsn_more mwd fog stanford ade20k mountains airplanes camvid seasky swimcat tsi"
names="$names skyfinder skyfinder_more transient amos_daynight webcams swimseg swinseg wsiseg lenghusky"

list_datasets() { for name in $names; do printf '%s/%s ' "$1" "$name"; done; }
label_datasets() {
    skygauge data teach $(list_datasets "$data") --verdicts "$recipes/model-labelled-verdicts.csv" --sky-only swimcat "$@"
}
# skyfinder_clouds has no train rows. Its val rows take part in checkpoint selection and calibration.
train_stage() {
    labelled=$1
    shift
    skygauge train $(list_datasets "$labelled") "$data/skyfinder_clouds" --workers 1 --credits "$recipes/credits.csv" "$@"
}

# The first teacher is the installed model.
label_datasets --out "$work/labels-1"
train_stage "$work/labels-1" --recipe fast --out "$work/stage-1"
train_stage "$work/labels-1" --recipe fast-more --from "$work/stage-1" --out "$work/stage-2"
train_stage "$work/labels-1" --recipe fine-more --epochs 39 --from "$work/stage-2" --out "$work/stage-3"

label_datasets --model "$work/stage-3" --out "$work/labels-2"
train_stage "$work/labels-2" --recipe fine-more --epochs 7 --learning-rate 0.00075 --seed 4 \
    --from "$work/stage-3" --out "$work/stage-4"

label_datasets --model "$work/stage-4" --out "$work/labels-3"
train_stage "$work/labels-3" --recipe cameras-more --from "$work/stage-4" --out "$work/weights/sky"
