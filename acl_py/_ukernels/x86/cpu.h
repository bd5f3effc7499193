#ifndef ACL_X86_CPU_H
#define ACL_X86_CPU_H

enum { ACL_X86_AVX2_FMA = 1 };

#endif
