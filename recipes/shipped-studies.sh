#!/bin/sh
# Trains the shipped descriptor, reference atlas and patch model. Run it whenever the encoder of `fast` changes.
#   recipes/shipped-studies.sh DATA SKY_MODEL WORK
# The shipped weights used the sky model of 0.4.0 for label_clouds.py.
# DATA has one directory per data set. Copy WORK/weights over src/skygauge/models/weights, then run fit_migration.py.
set -eu
recipes=$(dirname "$0") data=$1 sky_model=$2 work=$3
descriptor_names="ccsn mwd fog ade20k mountains skyfinder swimseg swinseg wsiseg swimcat lenghusky
    transient skyfinder_more amos_daynight webcams skyfinder_clouds"
names="$descriptor_names stanford airplanes camvid seasky"
credits="--credits $recipes/credits.csv"
list_paths() { for name in $3; do printf '%s/%s%s ' "$1" "$name" "$2"; done; }

python "$recipes/label_clouds.py" "$sky_model" "$work/labelled" $(list_paths "$data" "" "$names")
datasets=$(list_paths "$work/labelled" "" "$names")

skygauge train $(list_paths "$work/labelled" "" "$descriptor_names") \
    --task descriptor --from "$sky_model" $credits --out "$work/weights/sky"
rm -r "$work/weights/sky/runs"

# Frames of fixed cameras are near-duplicates, which UMAP would put into distant clusters.
skygauge atlas $(list_paths "$data" /images "ccsn mwd fog swinseg wsiseg") \
    --model "$work/weights/sky" --save "$work/weights/atlas.json" --out "$work/atlas.png"

skygauge patches cut $datasets --patch-size 32 --max-side 512 --per-photo 4 --light day --out "$work/patches.npz"
skygauge patches train "$work/patches.npz" --folds 0 --max-iter 150 $credits --out "$work/weights/patches"
