// Modules, losses, initial values and gradient clipping, under libtorch's names.
#pragma once

#include <accrue/expanding_array.h>
#include <accrue/nn/cloneable.h>
#include <accrue/nn/containers.h>
#include <accrue/nn/functional.h>
#include <accrue/nn/init.h>
#include <accrue/nn/layers.h>
#include <accrue/nn/losses.h>
#include <accrue/nn/module.h>
#include <accrue/nn/recurrent.h>
#include <accrue/nn/utils.h>
