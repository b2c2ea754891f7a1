// Optimizers and learning rate schedulers, under libtorch's names and with its maths.
#pragma once

#include <accrue/optim/adagrad.h>
#include <accrue/optim/adam.h>
#include <accrue/optim/lbfgs.h>
#include <accrue/optim/optimizer.h>
#include <accrue/optim/rmsprop.h>
#include <accrue/optim/schedulers.h>
#include <accrue/optim/sgd.h>
