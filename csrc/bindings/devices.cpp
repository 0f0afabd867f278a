// The device type, and control of the GPU.
#include "bindings/api.h"
#include "core/error.h"
#include "cuda/backend.h"
#include "kernels/transfer.h"

namespace qg::bindings {
namespace {

// As in PyTorch, naming a device does not require it to exist.
struct DeviceObject {
  Device device;
  std::optional<int64_t> index;

  const char* type() const { return device == Device::Cpu ? "cpu" : "cuda"; }
  std::string text() const { return type() + (index ? ":" + std::to_string(*index) : ""); }
  bool operator==(const DeviceObject&) const = default;
};

py::handle device_objects[2];

DeviceObject parse(const std::string& text) {
  const size_t colon = std::min(text.find(':'), text.size());
  const std::string type = text.substr(0, colon),
                    digits = text.substr(std::min(colon + 1, text.size()));
  const bool has_index = !digits.empty() && digits.size() < 5 &&
                         digits.find_first_not_of("0123456789") == std::string::npos;
  if ((type != "cpu" && type != "cuda") || (colon < text.size() && !has_index))
    fail("device", "expected 'cpu', 'cuda' or 'cuda:0', got '", text, "'");
  return {type == "cpu" ? Device::Cpu : Device::Cuda,
          has_index ? std::optional<int64_t>(std::stoi(digits)) : std::nullopt};
}

// A bare integer is the index of a GPU.
std::optional<DeviceObject> name_from(py::handle object) {
  if (py::isinstance<DeviceObject>(object)) return object.cast<DeviceObject>();
  if (py::isinstance<py::str>(object)) return parse(object.cast<std::string>());
  if (PyLong_CheckExact(object.ptr())) return parse("cuda:" + std::string(py::str(object)));
  return std::nullopt;
}

DeviceObject construct(py::handle type, std::optional<int64_t> index) {
  const std::optional<DeviceObject> named = name_from(type);
  if (!named)
    fail<TypeError>("device", "expected a string such as 'cpu' or 'cuda', got ", type_name(type));
  return index ? parse(named->text() + ":" + std::to_string(*index)) : *named;
}

void bind_device_type(const py::module_& module) {
  py::class_<DeviceObject>(module, "device", "Where a tensor's memory lives.")
      .def(py::init(&construct), "type"_a, "index"_a = py::none())
      .def_property_readonly("type", &DeviceObject::type)
      .def_readonly("index", &DeviceObject::index)
      .def(
          "__eq__", [](const DeviceObject& a, const DeviceObject& b) { return a == b; },
          py::is_operator())
      .def("__hash__", [](const DeviceObject& self) { return static_cast<int>(self.device); })
      .def("__str__", &DeviceObject::text)
      .def("__repr__",
           [](const DeviceObject& self) {
             return std::string("device(type='") + self.type() +
                    (self.index ? "', index=" + std::to_string(*self.index) + ")" : "')");
           })
      .def("__reduce__", [](py::handle self) {
        return py::make_tuple(py::type::of(self), py::make_tuple(py::str(self)));
      });
  device_objects[0] = py::cast(DeviceObject{Device::Cpu, {}}).release();
  device_objects[1] = py::cast(DeviceObject{Device::Cuda, 0}).release();
}

std::vector<std::string> import_folders() {
  std::vector<std::string> folders;
  const py::object encode = py::module_::import("os").attr("fsencode");
  for (const py::handle entry : py::module_::import("sys").attr("path"))
    if (py::isinstance<py::str>(entry) && py::len(entry) > 0)
      folders.push_back(encode(entry).cast<std::string>());
  return folders;
}

}  // namespace

std::optional<Device> device_from(py::handle object) {
  if (object.is_none() || object.is(device_objects[0])) return Device::Cpu;
  const std::optional<DeviceObject> named = name_from(object);
  if (!named) return std::nullopt;
  if (named->device == Device::Cuda && named->index.value_or(0) != 0)
    fail("device", "a process uses one GPU, 'cuda:0', and got '", named->text(),
         "'; choose which with the environment variable CUDA_VISIBLE_DEVICES");
  return named->device;
}

py::object to_python(Device device) {
  return py::reinterpret_borrow<py::object>(device_objects[static_cast<int>(device)]);
}

void bind_devices(const Api& api) {
  bind_device_type(api.module);
  cuda::settings.package_folders = import_folders;
  api.function("resolve_device", [](Device device) { return device; });
  api.function("cuda_obstacle", cuda::obstacle);
  api.function("cuda_device_name", cuda::device_name);
  api.function("cuda_synchronize", synchronize);
  api.function("allows_tf32", [] { return cuda::settings.allow_tf32; });
  api.function("allow_tf32", [](bool allowed) { cuda::settings.allow_tf32 = allowed; });
  api.function(
      "memory_stats",
      [](Device device) {
        const MemoryStats stats = allocator_for(device).stats();
        return py::dict("live_bytes"_a = stats.live_bytes, "cached_bytes"_a = stats.cached_bytes,
                        "peak_bytes"_a = stats.recent_peak_bytes,
                        "system_allocations"_a = stats.system_allocations);
      },
      "device"_a = py::none());
  api.function("reset_peak_memory", [](Device device) { allocator_for(device).reset_peak(); });
  api.function("empty_cache", [](Device device) { allocator_for(device).empty_cache(); });
  api.function("allocate_exactly_on_gpu", [] {
    CachingAllocator& allocator = allocator_for(Device::Cuda);
    if (allocator.stats().system_allocations > 0) fail("cuda", "GPU memory is already in use");
    allocator.make_exact();
  });
}

}  // namespace qg::bindings
