// Threads, instruction sets, and the GIL.
#include <unistd.h>

#include "bindings/api.h"
#include "cpu/instruction_sets.h"
#include "cpu/machine.h"
#include "cpu/thread_policy.h"
#include "kernels/launch.h"

namespace qg::bindings {
namespace {

// At exit Python ends a daemon thread that asks for the GIL by unwinding its stack, which would
// run tensors' destructors without the GIL. Such a thread is parked here instead.
void reacquire_gil(void* state) {
  struct Parking {
    bool unwinding = true;
    ~Parking() {
      while (unwinding) pause();
    }
  } parking;
  PyEval_RestoreThread(static_cast<PyThreadState*>(state));
  parking.unwinding = false;
}

}  // namespace

void bind_runtime(const Api& api) {
  set_interpreter_lock({[]() -> void* { return PyEval_SaveThread(); }, reacquire_gil});
  api.function("get_num_threads", cpu::thread_count, "How many threads kernels may use.");
  api.function("set_num_threads", cpu::set_thread_count, "count"_a,
               "Sets how many threads kernels may use. Results do not depend on it.");
  api.function("available_cores", cpu::available_cores, "root"_a = "");
  api.function("instruction_sets", cpu::instruction_sets);
  api.function("instruction_set", cpu::instruction_set);
  api.function("set_instruction_set", cpu::set_instruction_set, "name"_a);
}

}  // namespace qg::bindings
