#include "cuda/cublas.h"

#include <dlfcn.h>

#include <optional>

#include "core/error.h"
#include "cuda/backend.h"
#include "cuda/context.h"

namespace qg::cuda {
namespace {

// Below this many multiply-adds, our kernel's fused bias and cheaper launch count for more.
constexpr double kLargeProduct = 1 << 27;

// The part of cublas_api.h that is used, declared here so that building needs no cuBLAS.
// Its enumerations are ints.
using Handle = struct cublasContext*;
constexpr int kSuccess = 0, kAllocationFailed = 3;
constexpr int kPlain = 0, kTransposed = 1;
constexpr int kDefaultMath = 0, kTf32Math = 3;

template <class T>
using BatchedGemm = int (*)(Handle, int transpose_a, int transpose_b, int m, int n, int k,
                            const T* alpha, const T* a, int lda, long long stride_a, const T* b,
                            int ldb, long long stride_b, const T* beta, T* c, int ldc,
                            long long stride_c, int batch);

struct Library {
  Handle handle;
  int (*set_math_mode)(Handle, int);
  BatchedGemm<float> sgemm;
  BatchedGemm<double> dgemm;
};

void check_cublas(int status, const char* call) {
  if (status == kAllocationFailed) fail<OutOfMemoryError>("cuda", call, " ran out of memory");
  if (status != kSuccess) fail("cuda", call, " failed with cuBLAS status ", status);
}

// NVIDIA's wheel comes first, then the system's copy.
void* open_library() {
  const std::string major = std::to_string(CUDART_VERSION / 1000), file = "libcublas.so." + major;
  for (const std::string& folder : settings.package_folders())
    for (const std::string& package : {"/nvidia/cu" + major, std::string("/nvidia/cublas")})
      if (void* library = dlopen((folder + package + "/lib/" + file).c_str(), RTLD_LAZY))
        return library;
  return dlopen(file.c_str(), RTLD_LAZY);
}

template <class Function>
Function find(void* library, const char* name) {
  void* const symbol = dlsym(library, name);
  if (!symbol) fail("cuda", "the installed cuBLAS lacks ", name);
  return reinterpret_cast<Function>(symbol);
}

std::optional<Library> load() {
  const cudaStream_t stream = context().stream;
  void* const file = open_library();
  if (!file) return std::nullopt;
  allocator_for(Device::Cuda).empty_cache();  // cuBLAS takes its workspace from the driver
  Library library = {nullptr, find<int (*)(Handle, int)>(file, "cublasSetMathMode"),
                     find<BatchedGemm<float>>(file, "cublasSgemmStridedBatched"),
                     find<BatchedGemm<double>>(file, "cublasDgemmStridedBatched")};
  check_cublas(find<int (*)(Handle*)>(file, "cublasCreate_v2")(&library.handle), "cublasCreate");
  check_cublas(
      find<int (*)(Handle, cudaStream_t)>(file, "cublasSetStream_v2")(library.handle, stream),
      "cublasSetStream");
  return library;
}

const std::optional<Library>& library() {
  static const std::optional<Library> loaded = load();
  return loaded;
}

// cuBLAS is column-major, so it sees a row-major matrix as its transpose.
struct Layout {
  int operation, leading;
};

std::optional<Layout> layout_of(const MatrixOperand& matrix, int64_t rows, int64_t columns) {
  if (matrix.column_stride == 1 && matrix.row_stride >= columns && matrix.row_stride <= INT32_MAX)
    return Layout{kPlain, static_cast<int>(matrix.row_stride)};
  if (matrix.row_stride == 1 && matrix.column_stride >= rows && matrix.column_stride <= INT32_MAX)
    return Layout{kTransposed, static_cast<int>(matrix.column_stride)};
  return std::nullopt;
}

// As c.T = b.T @ a.T.
template <class T>
void multiply(BatchedGemm<T> gemm, const GemmArgs& args, Layout a, Layout b) {
  const T one = 1, zero = 0;
  const int m = static_cast<int>(args.m), n = static_cast<int>(args.n);
  check_cublas(gemm(library()->handle, b.operation, a.operation, n, m, static_cast<int>(args.k),
                    &one, static_cast<const T*>(args.b.data), b.leading, args.b.batch_stride,
                    static_cast<const T*>(args.a.data), a.leading, args.a.batch_stride, &zero,
                    static_cast<T*>(args.c), n, args.m * args.n, static_cast<int>(args.batch)),
               "cublasGemmStridedBatched");
}

}  // namespace

bool try_cublas(const GemmArgs& args) {
  const double size =
      static_cast<double>(args.batch * args.m * args.n) * static_cast<double>(args.k);
  if (!is_floating(args.dtype) || size < kLargeProduct ||
      (args.batch | args.m | args.n | args.k) > INT32_MAX)
    return false;
  const std::optional<Layout> a = layout_of(args.a, args.m, args.k),
                              b = layout_of(args.b, args.k, args.n);
  require_device();
  if (!a || !b || !library()) return false;
  check_cublas(
      library()->set_math_mode(library()->handle, settings.allow_tf32 ? kTf32Math : kDefaultMath),
      "cublasSetMathMode");
  args.dtype == DType::Float32 ? multiply(library()->sgemm, args, *a, *b)
                               : multiply(library()->dgemm, args, *a, *b);
  return true;
}

}  // namespace qg::cuda
