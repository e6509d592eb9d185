// A small stand-in for the PTO-ISA headers, so that the tests can compile the emitted C++ and run some of it.
// It computes the common instructions one after another, and only declares the others.
#pragma once
#include <algorithm>
#include <cassert>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <type_traits>

#define __global__
#define __gm__
#define AICORE

using half = _Float16;
template <int Bytes> struct Opaque {
  char bytes[Bytes];
  Opaque(float = 0) {}
  operator float() const { return 0; }
};
using bfloat16_t = Opaque<2>;
using float8_e4m3_t = Opaque<1>;
using float8_e5m2_t = Opaque<1>;
using float8_e8m0_t = Opaque<1>;

enum pipe_t { PIPE_S, PIPE_V, PIPE_M, PIPE_MTE1, PIPE_MTE2, PIPE_MTE3, PIPE_FIX, PIPE_ALL };
enum event_t { EVENT_ID0, EVENT_ID1, EVENT_ID2, EVENT_ID3, EVENT_ID4, EVENT_ID5, EVENT_ID6, EVENT_ID7 };
inline void set_flag(pipe_t, pipe_t, event_t) {}
inline void wait_flag(pipe_t, pipe_t, event_t) {}
inline void pipe_barrier(pipe_t) {}
inline void set_mask_norm() {}
inline void set_vector_mask(uint64_t, uint64_t) {}
inline int64_t get_block_idx() { return 0; }
inline int64_t get_block_num() { return 1; }
int64_t get_subblockid(), get_subblockdim();
void set_ffts_base_addr(uint64_t), ffts_cross_core_sync(pipe_t, uint64_t), wait_flag_dev(int64_t), trap();
void set_intra_block(pipe_t, int), wait_intra_block(pipe_t, int), get_buf(pipe_t, int, int), rls_buf(pipe_t, int, int);
namespace cce { using std::printf; }

namespace pto {
enum class TileType { Vec, Mat, Left, Right, Acc, Bias, Scaling };
enum class BLayout { RowMajor, ColMajor };
enum class SLayout { NoneBox, RowMajor, ColMajor };
enum class PadValue { Null, Zero, Max, Min };
enum class CompactMode { Null, Normal, RowPlusOne };
enum class Layout { ND, DN, NZ };
enum class CmpMode { EQ, NE, LT, LE, GT, GE };
enum class RoundMode { CAST_NONE, CAST_RINT, CAST_ROUND, CAST_FLOOR, CAST_CEIL, CAST_TRUNC, CAST_ODD };
enum class SaturationMode { ON, OFF };
enum class AtomicType { AtomicNone, AtomicAdd };
enum class ReluPreMode { NoRelu, NormalRelu };
enum class STPhase { Unspecified, Partial, Final };
enum class AccPhase { Unspecified, Partial, Final };
enum class MaskPattern { P0101, P1010, P0001, P0010, P0100, P1000, P1111 };
enum class QuantType { INT8_SYM, INT8_ASYM };
enum class GatherOOB { Undefined, Clamp, Wrap, Zero };
enum class ScatterOOB { Undefined, Clamp, Wrap, Skip };
enum class ScatterAtomicOp { None, Add, Max, Min };
enum class Direction { DIR_C2V, DIR_V2C, DIR_BOTH };
enum class TileSplitAxis { TILE_NO_SPLIT, TILE_UP_DOWN, TILE_LEFT_RIGHT };
enum class SyncCoreType { AIVOnly, AICOnly, Mix };
struct MrgSortExecutedNumList { uint16_t counts[4]; };
using TRandomKey = uint32_t[2];
using TRandomCounter = uint32_t[4];
template <int, Direction, int, int> struct TPipe { TPipe(void*, int, int); };

// Each -1 is filled from the constructor's arguments, in order.
template <int64_t... Static> struct Numbers {
  int64_t at[sizeof...(Static)] = {Static...};
  template <typename... Dynamic> explicit Numbers(Dynamic... dynamic) {
    static_assert(sizeof...(Dynamic) == ((Static == -1) + ...));
    const int64_t given[] = {int64_t(dynamic)..., 0}, *next = given;
    for (int64_t& number : at) number = number == -1 ? *next++ : number;
  }
};
template <int A, int B, int C, int D, int E> using Shape = Numbers<A, B, C, D, E>;
template <int A, int B, int C, int D, int E> using Stride = Numbers<A, B, C, D, E>;

template <typename T, typename Extents, typename Steps, Layout Order> struct GlobalTensor {
  static constexpr Layout layout = Order;
  T* base;
  Extents shape;
  Steps stride;
  GlobalTensor(T* base, Extents shape, Steps stride) : base(base), shape(shape), stride(stride) {}
  int64_t rows() const { return shape.at[0] * shape.at[1] * shape.at[2] * shape.at[3]; }
  T& operator()(int64_t row, int64_t col) {
    int64_t offset = col * stride.at[4];
    for (int axis = 3; axis >= 0; row /= shape.at[axis--]) offset += row % shape.at[axis] * stride.at[axis];
    return base[offset];
  }
};

alignas(64) inline char on_chip[7][512 * 1024];

template <TileType Space, typename T, int Rows, int Cols, BLayout B, int ValidRows, int ValidCols, SLayout S, int Fractal,
          PadValue, CompactMode>
struct Tile : Numbers<ValidRows, ValidCols> {
  static_assert(S != SLayout::NoneBox || (B == BLayout::RowMajor ? Cols : Rows) * sizeof(T) % 32 == 0);
  static constexpr TileType space = Space;
  static constexpr bool by_columns = S == SLayout::ColMajor || (S == SLayout::NoneBox && B == BLayout::ColMajor);
  using DType = T;
  using Numbers<ValidRows, ValidCols>::Numbers;
  T* cells = nullptr;
  int64_t rows() const { return this->at[0]; }
  int64_t cols() const { return this->at[1]; }
  T* data() { return cells; }
  T GetValue(int64_t offset) { return cells[offset]; }
  void SetValue(int64_t offset, T value) { cells[offset] = value; }
  T& operator()(int64_t row, int64_t col) {
    assert(row < Rows && col < Cols);
    const int across = Fractal == 1024 ? 16 : 32 / sizeof(T);
    const int high = S == SLayout::NoneBox ? 1 : S == SLayout::RowMajor ? 16 : across;
    const int wide = S == SLayout::NoneBox ? 1 : S == SLayout::RowMajor ? across : 16;
    const int64_t box = B == BLayout::RowMajor ? row / high * (Cols / wide) + col / wide : col / wide * (Rows / high) + row / high;
    return cells[box * high * wide + (S == SLayout::ColMajor ? col % wide * high + row % high : row % high * wide + col % wide)];
  }
};

#define EACH(tile) for (int64_t i = 0; i < tile.rows(); ++i) for (int64_t j = 0; j < tile.cols(); ++j)

template <typename T> void TASSIGN(T& tile, int64_t address) {
  assert(address % 32 == 0);
  tile.cells = reinterpret_cast<typename T::DType*>(on_chip[int(T::space)] + address);
}
template <typename T, typename G> void check_window(T& tile, G& window) {
  static_assert(T::by_columns == (G::layout == Layout::DN));
  assert(window.rows() == tile.rows() && window.shape.at[4] == tile.cols());
}
void TLOAD(auto& d, auto& window) { check_window(d, window); EACH(d) d(i, j) = window(i, j); }
template <typename T, typename G, AtomicType Atomic = AtomicType::AtomicNone, ReluPreMode Relu = ReluPreMode{}>
void TSTORE(G& window, T& a) {
  check_window(a, window);
  EACH(a) {
    auto value = a(i, j);
    if constexpr (Relu == ReluPreMode::NormalRelu) value = value < 0 ? 0 : value;
    if constexpr (Atomic == AtomicType::AtomicAdd) window(i, j) = window(i, j) + value;
    else window(i, j) = typename std::remove_pointer_t<decltype(window.base)>(value);
  }
}
template <STPhase, typename T, typename G, AtomicType Atomic = AtomicType::AtomicNone, ReluPreMode Relu = ReluPreMode{}>
void TSTORE(G& window, T& a) { TSTORE<T, G, Atomic, Relu>(window, a); }
template <typename T, typename G, AtomicType = AtomicType::AtomicNone, ReluPreMode = ReluPreMode{}>
void TSTORE(G&, T&, int64_t);
template <STPhase, typename T, typename G, AtomicType = AtomicType::AtomicNone, ReluPreMode = ReluPreMode{}>
void TSTORE(G&, T&, int64_t);
template <typename T, typename G, typename S, AtomicType = AtomicType::AtomicNone, ReluPreMode = ReluPreMode{}>
void TSTORE_FP(G&, T&, S&);
void TMOV(auto& d, auto& a) { EACH(d) d(i, j) = a(i, j); }
void TMOV(auto& d, auto& a, auto& fp);
void TEXTRACT(auto& d, auto& a, int64_t row, int64_t col) { EACH(d) d(i, j) = a(row + i, col + j); }
void TTRANS(auto& d, auto& a, auto&) { EACH(a) d(j, i) = a(i, j); }
void TCVT(auto& d, auto& a, RoundMode, SaturationMode = {}) { EACH(d) d(i, j) = a(i, j); }
void TCVT(auto& d, auto& a, auto& tmp, RoundMode, SaturationMode);
template <typename T> void TEXPANDS(T& d, typename T::DType s) { EACH(d) d(i, j) = s; }
void TROWEXPAND(auto& d, auto& a) { EACH(d) d(i, j) = a(i, 0); }
void TCOLEXPAND(auto& d, auto& a) { EACH(d) d(i, j) = a(0, j); }
void TEXP(auto& d, auto& a) { EACH(d) d(i, j) = std::exp(float(a(i, j))); }
void TSQRT(auto& d, auto& a) { EACH(d) d(i, j) = std::sqrt(float(a(i, j))); }

void multiply(auto& d, auto& a, auto& b, auto start) {
  for (int64_t i = 0; i < a.rows(); ++i)
    for (int64_t j = 0; j < b.cols(); ++j) {
      float sum = start(i, j);
      for (int64_t k = 0; k < a.cols(); ++k) sum += float(a(i, k)) * float(b(k, j));
      d(i, j) = sum;
    }
}
template <AccPhase = AccPhase::Unspecified> void TMATMUL(auto& d, auto& a, auto& b) {
  multiply(d, a, b, [](int, int) { return 0; });
}
template <AccPhase = AccPhase::Unspecified> void TMATMUL_BIAS(auto& d, auto& a, auto& b, auto& bias) {
  multiply(d, a, b, [&](int, int j) { return bias(0, j); });
}
template <AccPhase = AccPhase::Unspecified> void TMATMUL_MX(auto& d, auto&... operands);
template <AccPhase = AccPhase::Unspecified> void TMATMUL_ACC(auto& d, auto& acc, auto& a, auto& b) { multiply(d, a, b, acc); }

#define ARITHMETIC(NAME, result)                                                                                     \
  template <typename T> T apply_##NAME(T x, T y) { return result; }                                                  \
  void T##NAME(auto& d, auto& a, auto& b) { EACH(d) d(i, j) = apply_##NAME(a(i, j), b(i, j)); }                      \
  template <typename T> void T##NAME##S(T& d, auto& a, typename T::DType s) { EACH(d) d(i, j) = apply_##NAME(a(i, j), s); } \
  void TROWEXPAND##NAME(auto& d, auto& a, auto& v, auto&...) { EACH(d) d(i, j) = apply_##NAME(a(i, j), v(i, 0)); }   \
  void TCOLEXPAND##NAME(auto& d, auto& a, auto& v) { EACH(d) d(i, j) = apply_##NAME(a(i, j), v(0, j)); }
ARITHMETIC(ADD, x + y) ARITHMETIC(SUB, x - y) ARITHMETIC(MUL, x * y) ARITHMETIC(DIV, x / y)
ARITHMETIC(MAX, std::max(x, y)) ARITHMETIC(MIN, std::min(x, y))
template <typename T> void TDIVS(T& d, typename T::DType s, T& a) { EACH(d) d(i, j) = s / a(i, j); }

#define REDUCTION(NAME, STEP)                                                                                        \
  void TROW##NAME(auto& d, auto& a, auto&) { EACH(a) d(i, 0) = j ? apply_##STEP(d(i, 0), a(i, j)) : a(i, j); }       \
  void TCOL##NAME(auto& d, auto& a, auto&&...) { EACH(a) d(0, j) = i ? apply_##STEP(d(0, j), a(i, j)) : a(i, j); }
REDUCTION(SUM, ADD) REDUCTION(PROD, MUL) REDUCTION(MAX, MAX) REDUCTION(MIN, MIN)

#define DECLARED(NAME) void NAME(auto& d, auto&&... operands);
DECLARED(TABS) DECLARED(TADDC) DECLARED(TADDSC) DECLARED(TAND) DECLARED(TANDS) DECLARED(TAXPY) DECLARED(TCMP)
DECLARED(TCMPS) DECLARED(TCOLARGMAX) DECLARED(TCOLARGMIN) DECLARED(TCOLEXPANDEXPDIF) DECLARED(TCONCAT)
DECLARED(TDEQUANT) DECLARED(TEXTRACT_FP) DECLARED(TFILLPAD) DECLARED(TFILLPAD_EXPAND) DECLARED(TFILLPAD_INPLACE)
DECLARED(TFMOD) DECLARED(TFMODS) DECLARED(TGATHER) DECLARED(TGATHERB) DECLARED(TGEMV) DECLARED(TGEMV_ACC)
DECLARED(TGEMV_BIAS) DECLARED(TGEMV_MX) DECLARED(TGET_SCALE_ADDR) DECLARED(TINSERT) DECLARED(TINSERT_FP) DECLARED(TLOG)
DECLARED(TLRELU) DECLARED(TMOV_FP) DECLARED(TMRGSORT) DECLARED(TNEG)
DECLARED(TNOT) DECLARED(TOR) DECLARED(TORS) DECLARED(TPACK) DECLARED(TPARTADD) DECLARED(TPARTMAX) DECLARED(TPARTMIN)
DECLARED(TPARTMUL) DECLARED(TPREFETCH) DECLARED(TPRELU) DECLARED(TPRINT) DECLARED(TRECIP) DECLARED(TRELU) DECLARED(TREM)
DECLARED(TREMS) DECLARED(TROWARGMAX) DECLARED(TROWARGMIN) DECLARED(TROWEXPANDEXPDIF) DECLARED(TRSQRT) DECLARED(TSCATTER)
DECLARED(TSEL) DECLARED(TSELS) DECLARED(TSHL) DECLARED(TSHLS) DECLARED(TSHR) DECLARED(TSHRS) DECLARED(TSORT32)
DECLARED(TSUBC) DECLARED(TSUBSC) DECLARED(TXOR) DECLARED(TXORS)
template <GatherOOB = GatherOOB::Undefined> DECLARED(MGATHER)
template <ScatterAtomicOp = ScatterAtomicOp::None, ScatterOOB = ScatterOOB::Undefined> DECLARED(MSCATTER)
template <QuantType> DECLARED(TQUANT)
template <bool> DECLARED(THISTOGRAM)
template <int> DECLARED(TRANDOM)
template <typename D, typename T, int> void TCI(D&, T);
template <typename D, int> void TTRI(D&, int);
template <typename D, typename A, MaskPattern> void TGATHER(D&, A&);
template <typename D, typename A, typename C, typename T, CmpMode, int> void TGATHER(D&, A&, float, C&, T&);
template <typename D, typename T, typename A, typename B, bool> void TMRGSORT(D&, MrgSortExecutedNumList&, T&, A&, B&);
template <typename Queue, typename T, TileSplitAxis> void TPUSH(Queue&, T&);
template <typename Queue, typename T, TileSplitAxis> void TPOP(Queue&, T&);
template <typename Queue, TileSplitAxis> void TFREE(Queue&);
template <SyncCoreType = SyncCoreType::AIVOnly> void SYNCALL();
}  // namespace pto
