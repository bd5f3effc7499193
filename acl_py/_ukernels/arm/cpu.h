#ifndef ACL_ARM_CPU_H
#define ACL_ARM_CPU_H

/* NEON is part of the AArch64 baseline, so it needs no bit. ACL_MATRIX_UNIT stands for SME. */
enum { ACL_ARM_DOTPROD = 1, ACL_ARM_I8MM = 2 };

#endif
