/* A .gopclntab of a few hundred bytes, with its module data and functions shaped as Go's are. */
#ifdef __aarch64__
#define QUANTUM 4
#else
#define QUANTUM 1
#endif
#define TOP_FRAME 1
#define WRITES_SP 2
#define ASSEMBLY 4

/* GO is the first release that has the table's format: 2, 16 or 20. */
#ifndef GO
#define GO 20
#endif
#if GO < 18
#define WORD .quad
#define ORIGIN 0
#else
#define WORD .long
#define ORIGIN text
#endif

/* The parts of the table are subsections. */
#if GO < 16
#define LIST .pushsection .gopclntab, 0
#define FIRST_NAME header
#define FIRST_VALUE header
#define FIRST_RECORD header
#else
#define LIST .pushsection .gopclntab, 3
#define FIRST_NAME names
#define FIRST_VALUE values
#define FIRST_RECORD list
#endif
#define NAMES .pushsection .gopclntab, 1
#define VALUES .pushsection .gopclntab, 2
#define RECORDS .pushsection .gopclntab, 4

	.macro	function name, flags=0
1:
2:	.set	.Lsize, -1
	NAMES
3:	.asciz	"\name"
	.popsection
	VALUES
	.byte	0
4:	.popsection
	LIST
	WORD	1b - ORIGIN, 5f - FIRST_RECORD
	.popsection
	RECORDS
5:	WORD	1b - ORIGIN
	.long	3b - FIRST_NAME, 0, 0, 4b - FIRST_VALUE, 0, 0, 0, 0, 0
	.byte	0, \flags, 0, 0
	.popsection
	.endm

/* Follows the instructions before which the frame had that size. */
	.macro	frame size
	.set	.Lchange, \size - .Lsize
	.set	.Lsize, \size
6:	VALUES
	.uleb128 (.Lchange << 1) ^ (.Lchange < 0), (6b - 2b) / QUANTUM
	.popsection
2:
	.endm

	.section .gopclntab, "aw"
#if GO < 16
header:	.long	0xfffffffb
	.byte	0, 0, QUANTUM, 8
	.quad	(list_end - list) / 16
list:
names:
#else
#if GO < 18
header:	.long	0xfffffffa
	.byte	0, 0, QUANTUM, 8
	.quad	(list_end - list) / 16, 1
#else
header:	.long	0xfffffff1
	.byte	0, 0, QUANTUM, 8
	.quad	(list_end - list) / 8, 1, text
#endif
	.quad	names - header, units - header, files - header, values - header, list - header
	.subsection 1
names:	.subsection 2
units:	.long	0
files:	.byte	0
values:	.subsection 3
	.balign	8
list:
#endif

	.data
	.quad	header, names, 0, list
	.skip	144
	.quad	text

	.text
text:
#ifdef __aarch64__
	function main.small
7:	cmp	sp, x16
	b.ls	8f
	str	x30, [sp, #-32]!
	frame	0
	stur	x29, [sp, #-8]
	sub	x29, sp, #8
	bl	text
	ldp	x29, x30, [sp, #-8]
	add	sp, sp, #32
	frame	32
	ret
8:	bl	text
	b	7b
	frame	0

	function main.large
	sub	x20, sp, #0x13, lsl #12
	stp	x29, x30, [x20, #-8]
	mov	sp, x20
	frame	0
	sub	x29, sp, #8
	ldp	x29, x30, [sp, #-8]
	add	sp, sp, #0x13, lsl #12
	frame	0x13000
	ret
	frame	0

	function runtime.mcall, ASSEMBLY | WRITES_SP
	mov	x29, #0
	mov	sp, x0
	svc	#0
	blr	x4
	frame	0

	function runtime.sigreturn, ASSEMBLY
	mov	x8, #139
	svc	#0
	frame	0
#else
	function main.small
7:	cmp	16(%r14), %rsp
	jbe	8f
	sub	$32, %rsp
	frame	0
	mov	%rbp, 24(%rsp)
	lea	24(%rsp), %rbp
	call	text
	mov	24(%rsp), %rbp
	add	$32, %rsp
	frame	32
	ret
8:	call	text
	jmp	7b
	frame	0

	function runtime.systemstack, ASSEMBLY | WRITES_SP
	push	%rbp
	frame	0
	mov	%rsp, %rbp
	mov	%rbx, %rsp
7:	call	*%rdi
	jne	7b
	pop	%rbp
	frame	8
	ret
	frame	0

	function runtime.mcall, ASSEMBLY | WRITES_SP
	xor	%ebp, %ebp
	mov	56(%r14), %rsp
	syscall
	call	*%r12
	frame	0

	function runtime.sigreturn, ASSEMBLY
	mov	$15, %rax
	syscall
	frame	0
#endif

	function runtime.asyncPreempt, ASSEMBLY
	ret
	frame	0

	function _rt0_any_linux, ASSEMBLY
	nop
	frame	0

	function runtime.goexit, ASSEMBLY | TOP_FRAME
	nop
	frame	0

#ifdef MORE
	MORE
#endif

1:	VALUES
	.byte	0
	.popsection
	LIST
list_end:
	WORD	1b - ORIGIN
#if GO < 16
	.long	9f - header
	.subsection 4
9:
#endif
