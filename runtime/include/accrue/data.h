// Datasets, transforms, samplers and the data loader. `<accrue/accrue.h>` does not include them.
#pragma once

#include <accrue/data/dataloader.h>
#include <accrue/data/datasets.h>
#include <accrue/data/example.h>
#include <accrue/data/samplers.h>
#include <accrue/data/transforms.h>
