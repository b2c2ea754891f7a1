// Modules, losses, weight initialisation and gradient clipping, with libtorch's names.
#pragma once

#include <accrue/expanding_array.h>
#include <accrue/nn/activations.h>
#include <accrue/nn/attention.h>
#include <accrue/nn/cloneable.h>
#include <accrue/nn/containers.h>
#include <accrue/nn/convolution.h>
#include <accrue/nn/functional.h>
#include <accrue/nn/init.h>
#include <accrue/nn/layers.h>
#include <accrue/nn/losses.h>
#include <accrue/nn/module.h>
#include <accrue/nn/normalization.h>
#include <accrue/nn/pooling.h>
#include <accrue/nn/recurrent.h>
#include <accrue/nn/shape.h>
#include <accrue/nn/upsampling.h>
#include <accrue/nn/utils.h>
