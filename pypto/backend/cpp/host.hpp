#ifndef PYPTO_HOST_SUPPORT
#define PYPTO_HOST_SUPPORT
#include <memory>
#include <new>
#include <stdexcept>
#include <tuple>
#include <vector>

#ifdef PYPTO_ON_DEVICE
#include <acl/acl.h>
extern "C" int32_t rtGetC2cCtrlAddr(uint64_t* address, uint32_t* size);
#define PYPTO_LAUNCH(kernel, blocks, ...) kernel<<<uint32_t(blocks), nullptr, stream>>>(__VA_ARGS__)

namespace pypto_host {
inline void check(aclError status) {
  if (status != ACL_SUCCESS) throw std::runtime_error("a call to the Ascend runtime failed");
}
inline void synchronize(void* stream) { check(aclrtSynchronizeStream(stream)); }
inline uint64_t semaphores() {
  uint64_t address = 0;
  uint32_t size = 0;
  check(rtGetC2cCtrlAddr(&address, &size));
  return address;
}
inline std::shared_ptr<void> allocate_bytes(size_t size, void* stream) {
  void* memory = nullptr;
  check(aclrtMalloc(&memory, size, ACL_MEM_MALLOC_HUGE_FIRST));
  return {memory, [stream](void* freed) { aclrtSynchronizeStream(stream), aclrtFree(freed); }};
}
template <typename T> T load(const T* element, void* stream) {
  T value;
  synchronize(stream);
  check(aclrtMemcpy(&value, sizeof(T), element, sizeof(T), ACL_MEMCPY_DEVICE_TO_HOST));
  return value;
}
template <typename T> void store(T* element, int64_t number, void* stream) {
  const T value = T(number);
  synchronize(stream);
  check(aclrtMemcpy(element, sizeof(T), &value, sizeof(T), ACL_MEMCPY_HOST_TO_DEVICE));
}
}  // namespace pypto_host
#else
#define PYPTO_LAUNCH(kernel, blocks, ...) pypto_host::run_blocks(blocks, [&] { kernel(__VA_ARGS__); })

namespace pypto_host {
template <typename Kernel> void run_blocks(int64_t blocks, Kernel kernel) {
  for (block_num = blocks, block_idx = 0; block_idx < blocks; ++block_idx) kernel();
  block_num = 0;
}
inline void synchronize(void*) {}
inline uint64_t semaphores() { return 0; }
inline std::shared_ptr<void> allocate_bytes(size_t size, void*) {
  return {::operator new(size), [](void* freed) { ::operator delete(freed); }};
}
template <typename T> T load(const T* element, void*) { return *element; }
template <typename T> void store(T* element, int64_t number, void*) { *element = T(number); }
}  // namespace pypto_host
#endif

namespace pypto_host {
// A dense, row-major array in GM. Pass an argument as {pointer, {sizes...}}. A result owns its memory.
template <typename T> struct Buffer {
  T* data = nullptr;
  std::vector<int64_t> shape;
  std::shared_ptr<void> owner = nullptr;

  T* at(std::initializer_list<int64_t> indices) const {
    int64_t offset = 0, axis = 0;
    for (int64_t index : indices) offset = offset * shape[axis++] + index;
    return data + offset;
  }
  template <typename U> Buffer<U> as(std::vector<int64_t> sizes) const {
    return {reinterpret_cast<U*>(data), sizes, owner};
  }
};

// Memory that the caller lent. Buffers end in the reverse order of their making, so it is used as a stack.
struct Arena {
  char* memory = nullptr;
  size_t size = 0, used = 0;
};
inline thread_local Arena arena;

inline std::shared_ptr<void> take_bytes(size_t size, void* stream) {
  const size_t start = arena.used, end = start + (size + 511) / 512 * 512;
  if (!arena.memory || end > arena.size) return allocate_bytes(size ? size : 1, stream);
  arena.used = end;
  return {arena.memory + start, [start, end](void*) { arena.used = arena.used == end ? start : arena.used; }};
}

template <typename T> Buffer<T> allocate(std::vector<int64_t> shape, void* stream) {
  size_t size = sizeof(T);
  for (int64_t extent : shape) size *= size_t(extent);
  std::shared_ptr<void> owner = take_bytes(size, stream);
  return {static_cast<T*>(owner.get()), shape, owner};
}
}  // namespace pypto_host
#endif
