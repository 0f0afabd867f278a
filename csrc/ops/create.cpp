#include "ops/create.h"

#include "core/error.h"
#include "kernels/launch.h"
#include "kernels/map.h"

namespace qg {

Tensor iota(int64_t count, Device device) {
  Tensor out = Tensor::empty({count}, DType::Int64, device);
  if (count) launch(device, IotaArgs{count, out.data<int64_t>()});
  return out;
}

Scalar item(const Tensor& x) {
  if (x.numel() != 1)
    fail("item", "only a tensor with one element converts to a number, and this one has shape ",
         x.shape());
  if (x.device() != Device::Cpu) return item(moved(x, Device::Cpu));
  if (x.dtype() == DType::Bool) return *x.data<uint8_t>() != 0;
  return with_number_type(x.dtype(), [&]<class T>() { return Scalar(*x.data<T>()); });
}

}  // namespace qg
