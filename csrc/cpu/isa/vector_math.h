// Math<V> for SIMD vectors. The polynomials are Taylor series unless noted.
#pragma once

#include <math.h>

#include "cpu/isa/simd.h"
#include "kernels/elements.h"

namespace qg::cpu::QG_ISA {

template <class T>
struct IntegerMath {
  using Element = T;
  using V = Vec<T>;
  QG_INLINE static V splat(T value) { return QG_ISA::splat(value); }
  QG_INLINE static V abs(V x) { return x < 0 ? -x : x; }
  QG_INLINE static V floor(V x) { return x; }
  QG_INLINE static V ceil(V x) { return x; }
  QG_INLINE static V round(V x) { return x; }
  QG_INLINE static V trunc(V x) { return x; }

  QG_INLINE static V pow(V base, V exponent) {
    V result{};
    for (int lane = 0; lane < kLanes<T>; ++lane)
      result[lane] = integer_power<T>(base[lane], exponent[lane]);
    return result;
  }
};

template <class T>
struct FloatMath {
  using Element = T;
  using V = Vec<T>;
  using Bits = Vec<IntegerLike<T>>;
  using Limits = std::numeric_limits<T>;
  static constexpr bool kSingle = sizeof(T) == 4;
  static constexpr int kMantissaBits = Limits::digits - 1;
  static constexpr int kExponentBias = Limits::max_exponent - 1;
  static constexpr T kInfinite = Limits::infinity();
  // Adding it rounds a small value to an integer, which lands in the low bits of the sum.
  static constexpr T kRounder = T(3) * T(int64_t{1} << (kMantissaBits - 1));
  // The high part has few enough bits that its product with any exponent is exact.
  static constexpr T kLn2High = T(0.693359375), kLn2Low = T(-2.12194440054690582768e-4);

  QG_INLINE static V splat(T value) { return QG_ISA::splat(value); }
  QG_INLINE static Bits sign_of(V x) { return (Bits)x & (Bits)splat(T(-0.0)); }
  QG_INLINE static V abs(V x) { return (V)((Bits)x & ~(Bits)splat(T(-0.0))); }
  QG_INLINE static V copysign(V x, V sign) { return (V)((Bits)abs(x) | sign_of(sign)); }

  template <class Function, class... More>
  QG_INLINE static V each_lane(Function function, V x, More... more) {
    V result{};
    for (int lane = 0; lane < kLanes<T>; ++lane) result[lane] = function(x[lane], more[lane]...);
    return result;
  }

  QG_INLINE static V sqrt(V x) {
#if defined(__AVX512F__)
    // The masked forms avoid GCC's false warnings about the unmasked ones' undefined operand.
    return kSingle ? (V)_mm512_maskz_sqrt_ps(-1, (__m512)x)
                   : (V)_mm512_maskz_sqrt_pd(-1, (__m512d)x);
#elif defined(__AVX2__)
    return kSingle ? (V)_mm256_sqrt_ps((__m256)x) : (V)_mm256_sqrt_pd((__m256d)x);
#elif defined(__x86_64__)
    return kSingle ? (V)_mm_sqrt_ps((__m128)x) : (V)_mm_sqrt_pd((__m128d)x);
#elif defined(__aarch64__)
    return kSingle ? (V)vsqrtq_f32((float32x4_t)x) : (V)vsqrtq_f64((float64x2_t)x);
#else
    return each_lane([](double v) { return T(::sqrt(v)); }, x);
#endif
  }

  // Ties go to even. Values this large are integers already.
  QG_INLINE static V round(V x) {
    constexpr T kWhole = T(int64_t{1} << kMantissaBits);
    return abs(x) < kWhole ? copysign((abs(x) + kWhole) - kWhole, x) : x;
  }
  QG_INLINE static V floor(V x) { return round(x) > x ? round(x) - 1 : round(x); }
  QG_INLINE static V ceil(V x) { return -floor(-x); }
  QG_INLINE static V trunc(V x) { return copysign(floor(abs(x)), x); }

  // The sum of coefficient(i) * x^i for i below `terms`.
  template <int terms, class Coefficient>
  QG_INLINE static V series(V x, Coefficient) {
    return [&]<int... step>(std::integer_sequence<int, step...>) QG_INLINE_LAMBDA {
      constexpr T coefficients[] = {T(Coefficient()(terms - 1 - step))...};
      V sum{};
      ((sum = step == 0 ? splat(coefficients[0]) : sum * x + coefficients[step]), ...);
      return sum;
    }(std::make_integer_sequence<int, terms>());
  }

  static constexpr double inverse_factorial(int n) { return n ? inverse_factorial(n - 1) / n : 1; }

  QG_INLINE static Bits whole_bits(V whole) {
    return (Bits)(whole + kRounder) - (Bits)splat(kRounder);
  }
  QG_INLINE static V power_of_two(Bits n) { return (V)((n + kExponentBias) << kMantissaBits); }

  // x * 2^n in two steps, so that overflow and subnormal results round properly.
  QG_INLINE static V scaled(V x, V n) {
#if defined(__AVX512F__)
    return kSingle ? (V)_mm512_maskz_scalef_ps(-1, (__m512)x, (__m512)n)
                   : (V)_mm512_maskz_scalef_pd(-1, (__m512d)x, (__m512d)n);
#else
    const Bits whole = whole_bits(n), half = whole >> 1;
    return x * power_of_two(half) * power_of_two(whole - half);
#endif
  }

  // Finds n and returns p with exp(x) = (1 + p) * 2^n.
  QG_INLINE static V reduced_expm1(V x, V& n) {
    constexpr T kLimit = kSingle ? 110 : 760;
    x = splat(kLimit) < x ? splat(kLimit) : x;
    x = splat(-kLimit) > x ? splat(-kLimit) : x;
    n = (x * T(1.4426950408889634) + kRounder) - kRounder;
    const V r = x - n * kLn2High - n * kLn2Low;
    return r + r * r * series<kSingle ? 6 : 12>(r, [](int i) { return inverse_factorial(i + 2); });
  }

  QG_INLINE static V exp(V x) {
    V n;
    const V p = reduced_expm1(x, n);
    return scaled(1 + p, n);
  }

  QG_INLINE static V expm1(V x) {
    V n;
    const V p = reduced_expm1(x, n);
    const V power = scaled(splat(1), n);
    return n > 60 ? scaled(1 + p, n) : p * power + (power - 1);
  }

  QG_INLINE static V tanh(V x) {
    const V e = expm1(-2 * abs(x));
    return copysign(e / (e + 2), x);
  }

  // With x = m * 2^n and m near 1, log(m) = 2 atanh((m - 1) / (m + 1)).
  QG_INLINE static V log(V x) {
    constexpr T kLift = T(int64_t{1} << 60);
    const V normal = x < Limits::min() ? x * kLift : x;
    const Bits exponent = ((Bits)normal - (Bits)splat(T(0.7071067811865476))) >> kMantissaBits;
    const V f = (V)((Bits)normal - (exponent << kMantissaBits)) - 1;
    V n = (V)(exponent + (Bits)splat(kRounder)) - kRounder;
    n = x < Limits::min() ? n - 60 : n;
    const V s = f / (2 + f);
    const V tail = s * s * series<kSingle ? 4 : 10>(s * s, [](int i) { return 2.0 / (2 * i + 3); });
    V result = n * kLn2High + (f - (s * (f - tail) - n * kLn2Low));
    result = x < kInfinite ? result : x;
    result = x == 0 ? splat(-kInfinite) : result;
    return x < 0 ? splat(Limits::quiet_NaN()) : result;
  }

  // The second term restores what rounding 1 + x lost.
  QG_INLINE static V log1p(V x) {
    const V u = 1 + x;
    const V lost = (x - (u - 1)) / u;
    return log(u) + (lost == lost ? lost : V{});
  }

  // For x >= 0, erfc(x) = exp(-x^2) t P(t) with t = 1 / (1 + x / 2). P is a least-squares fit on
  // [0, 10.5], with a relative error of 2e-7.
  QG_INLINE static V erfc(V x) {
    if constexpr (!kSingle) return each_lane([](double v) { return ::erfc(v); }, x);
    const V t = 1 / (1 + T(0.5) * abs(x));
    const V fit = series<9>(t, [](int i) {
      constexpr double kFit[] = {0.282077402,  0.282556564,   0.241598383,
                                 0.209434807,  -0.0445401445, 0.307025611,
                                 -0.515152395, 0.299366981,   -0.0623674318};
      return kFit[i];
    });
    const V tail = exp(-x * x) * t * fit;
    return x < 0 ? 2 - tail : tail;
  }

  // sin(x + quarter_turns * pi / 2). Doubles and large angles go to the C library.
  template <int quarter_turns>
  QG_INLINE static V sine(V x) {
    const auto exact = [](double v) { return T(quarter_turns ? ::cos(v) : ::sin(v)); };
    if constexpr (!kSingle) return each_lane(exact, x);
    const V n = (x * T(0.6366197723675814) + kRounder) - kRounder;
    const V r = x - n * T(1.5703125) - n * T(4.837512969970703e-4) - n * T(7.549789954891882e-8);
    const V z = -r * r;
    const V sine = r + r * z * series<4>(z, [](int i) { return inverse_factorial(2 * i + 3); });
    const V cosine = series<6>(z, [](int i) { return inverse_factorial(2 * i); });
    const Bits quadrant = whole_bits(n) + quarter_turns;
    V result = (quadrant & 1) != 0 ? cosine : sine;
    result = (quadrant & 2) != 0 ? -result : result;
    constexpr T kLarge = 4096;
    if (lane_sum<T>(abs(x) < kLarge ? V{} : splat(1)) == 0) return result;
    return abs(x) < kLarge ? result : each_lane(exact, x);
  }
  QG_INLINE static V sin(V x) { return sine<0>(x); }
  QG_INLINE static V cos(V x) { return sine<1>(x); }

  QG_INLINE static V pow(V a, V b) {
    return each_lane([](T x, T y) { return kSingle ? ::powf(x, y) : ::pow(double(x), double(y)); },
                     a, b);
  }
  QG_INLINE static V fmod(V a, V b) {
    return each_lane([](double x, double y) { return T(::fmod(x, y)); }, a, b);
  }
};

}  // namespace qg::cpu::QG_ISA

namespace qg {

#define QG_VECTOR_MATH(T, Implementation) \
  template <>                             \
  struct Math<cpu::QG_ISA::Vec<T>> : cpu::QG_ISA::Implementation<T> {}
QG_VECTOR_MATH(float, FloatMath);
QG_VECTOR_MATH(double, FloatMath);
QG_VECTOR_MATH(int64_t, IntegerMath);
QG_VECTOR_MATH(int32_t, IntegerMath);
QG_VECTOR_MATH(uint8_t, IntegerMath);
#undef QG_VECTOR_MATH

}  // namespace qg
