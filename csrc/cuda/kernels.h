// The back end's entry points.
#pragma once

#include "kernels/args.h"

namespace qg::cuda {

#define QG_DECLARE(kernel, Args) void kernel(const Args& args);
QG_KERNELS(QG_DECLARE)
#undef QG_DECLARE

}  // namespace qg::cuda
