// The cuBLAS calls that quickgrad makes, with their documented column-major meaning and checks.
#include <cuda_runtime.h>

#include <algorithm>
#include <vector>

extern "C" {
int64_t shim_cublas_products = 0;
int shim_cublas_math_mode = -1;
}

namespace {

constexpr int kInvalidValue = 7, kExecutionFailed = 13;

struct Handle {
  cudaStream_t stream = nullptr;
};

template <class T>
int gemm(Handle* handle, int transpose_a, int transpose_b, int m, int n, int k, const T* alpha,
         const T* a, int lda, long long stride_a, const T* b, int ldb, long long stride_b,
         const T* beta, T* c, int ldc, long long stride_c, int batch) {
  if (std::min({m, n, k, batch}) < 0 || lda < std::max(1, transpose_a ? k : m) ||
      ldb < std::max(1, transpose_b ? n : k) || ldc < std::max(1, m))
    return kInvalidValue;
  ++shim_cublas_products;
  const auto work = [=, alpha = *alpha, beta = *beta] {
    for (int64_t p = 0; p < batch; ++p) {
      for (int64_t j = 0; j < n; ++j) {
        std::vector<T> sums(m);
        for (int64_t l = 0; l < k; ++l) {
          const T factor = b[p * stride_b + (transpose_b ? j + l * ldb : l + j * ldb)];
          for (int64_t i = 0; i < m; ++i)
            sums[i] += a[p * stride_a + (transpose_a ? l + i * lda : i + l * lda)] * factor;
        }
        T* const column = c + p * stride_c + j * ldc;
        for (int64_t i = 0; i < m; ++i)
          column[i] = alpha * sums[i] + (beta == 0 ? 0 : beta * column[i]);
      }
    }
  };
  return shim::enqueue(handle->stream, work) == cudaSuccess ? 0 : kExecutionFailed;
}

}  // namespace

extern "C" {

int cublasCreate_v2(void** handle) { return *handle = new Handle, 0; }
int cublasSetStream_v2(void* handle, cudaStream_t stream) {
  return static_cast<Handle*>(handle)->stream = stream, 0;
}
int cublasSetMathMode(void*, int mode) { return shim_cublas_math_mode = mode, 0; }

#define DEFINE_GEMM(name, T)                                                                       \
  int name(void* handle, int ta, int tb, int m, int n, int k, const T* alpha, const T* a, int lda, \
           long long sa, const T* b, int ldb, long long sb, const T* beta, T* c, int ldc,          \
           long long sc, int batch) {                                                              \
    return gemm(static_cast<Handle*>(handle), ta, tb, m, n, k, alpha, a, lda, sa, b, ldb, sb,      \
                beta, c, ldc, sc, batch);                                                          \
  }
DEFINE_GEMM(cublasSgemmStridedBatched, float)
DEFINE_GEMM(cublasDgemmStridedBatched, double)
}
