#include <cstdint>
#include <pto/pto-inst.hpp>

using namespace pto;

#if defined(__CCE__) && !defined(__CPU_SIM)
#define PYPTO_ON_DEVICE 1
#define PYPTO_BLOCK_IDX get_block_idx()
#define PYPTO_BLOCK_NUM get_block_num()
#else
// On a CPU the launcher below runs one block after another. A kernel that is called directly asks the library.
namespace pypto_host {
inline thread_local int64_t block_idx = 0, block_num = 0;
}
#define PYPTO_BLOCK_IDX (pypto_host::block_num ? pypto_host::block_idx : int64_t(get_block_idx()))
#define PYPTO_BLOCK_NUM (pypto_host::block_num ? pypto_host::block_num : int64_t(get_block_num()))
#endif
