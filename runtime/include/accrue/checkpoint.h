// Saving a training run, and resuming it.
#pragma once

#include <accrue/safetensors.h>
