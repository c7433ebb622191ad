// Makes a process see a processor with nothing beyond AVX2, so that engines without such a setting can be held to it.
// Linux makes each CPUID instruction fault, and a signal handler answers in its place.
#include <asm/prctl.h>
#include <cpuid.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <cstring>
#include <initializer_list>

namespace {

constexpr uint32_t Bits(std::initializer_list<int> positions) {
  uint32_t bits = 0;
  for (const int position : positions) bits |= 1U << position;
  return bits;
}

bool AllowCpuid(bool allowed) { return syscall(SYS_arch_prctl, ARCH_SET_CPUID, allowed ? 1 : 0) == 0; }

void AnswerCpuid(int /*signal*/, siginfo_t* info, void* context) {
  greg_t* const registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  constexpr unsigned char kCpuid[] = {0x0F, 0xA2};
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const auto* const instruction = reinterpret_cast<const void*>(registers[REG_RIP]);
  if (info->si_code != SI_KERNEL || std::memcmp(instruction, kCpuid, sizeof(kCpuid)) != 0) {
    std::signal(SIGSEGV, SIG_DFL);  // A real fault, which now happens again.
    return;
  }
  const auto leaf = static_cast<uint32_t>(registers[REG_RAX]);
  const auto subleaf = static_cast<uint32_t>(registers[REG_RCX]);
  uint32_t a = 0, b = 0, c = 0, d = 0;
  AllowCpuid(true);
  __cpuid_count(leaf, subleaf, a, b, c, d);
  AllowCpuid(false);
  // The flags of AVX-512, AVX10, AMX and VNNI.
  if (leaf == 7 && subleaf == 0) {
    b &= ~Bits({16, 17, 21, 26, 27, 28, 30, 31});
    c &= ~Bits({1, 6, 11, 12, 14});
    d &= ~Bits({2, 3, 8, 22, 23, 24, 25});
  } else if (leaf == 7 && subleaf == 1) {
    a &= ~Bits({4, 5, 21});
    d &= ~Bits({4, 5, 8, 10, 19});
  }
  registers[REG_RAX] = a;
  registers[REG_RBX] = b;
  registers[REG_RCX] = c;
  registers[REG_RDX] = d;
  registers[REG_RIP] += sizeof(kCpuid);
}

}  // namespace

// For this thread and those that it starts. Returns false if the processor or the kernel cannot do it.
extern "C" bool HideAvx512() {
  struct sigaction action = {};
  action.sa_sigaction = AnswerCpuid;
  action.sa_flags = SA_SIGINFO;
  return sigaction(SIGSEGV, &action, nullptr) == 0 && AllowCpuid(false);
}
