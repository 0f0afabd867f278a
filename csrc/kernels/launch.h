// The seam between ops and back ends: every kernel runs through `launch`.
#pragma once

#include "core/device.h"
#include "kernels/args.h"

namespace qg {

#define QG_DECLARE(kernel, Args) void launch(Device device, const Args& args);
QG_KERNELS(QG_DECLARE)
#undef QG_DECLARE

// Lets other threads of the host language run during a long launch.
struct InterpreterLock {
  void* (*release)();
  void (*reacquire)(void* token);
};
void set_interpreter_lock(InterpreterLock lock);

}  // namespace qg
