// The seam between ops and back ends: every kernel runs through `launch`.
#pragma once

#include "core/device.h"
#include "kernels/args.h"
#include "kernels/interpreter_lock.h"

namespace qg {

#define QG_DECLARE(kernel, Args) void launch(Device device, const Args& args);
QG_KERNELS(QG_DECLARE)
#undef QG_DECLARE

uint32_t host_checksum(const void* data, int64_t bytes);

}  // namespace qg
