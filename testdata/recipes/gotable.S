/* A .gopclntab of a few hundred bytes, with its module data and functions shaped as Go's are. */
#ifdef __aarch64__
#define QUANTUM 4
#else
#define QUANTUM 1
#endif
#define TOP_FRAME 1
#define WRITES_SP 2
#define ASSEMBLY 4

/* The parts of the table are subsections. */
#define NAMES .pushsection .gopclntab, 1
#define VALUES .pushsection .gopclntab, 2
#define LIST .pushsection .gopclntab, 3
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
	.long	1b - text, 5f - list
	.popsection
	RECORDS
5:	.long	1b - text, 3b - names, 0, 0, 4b - values, 0, 0, 0, 0, 0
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
header:	.long	0xfffffff1
	.byte	0, 0, QUANTUM, 8
	.quad	(list_end - list) / 8, 1, text
	.quad	names - header, units - header, files - header, values - header, list - header
	.subsection 1
names:	.subsection 2
units:	.long	0
files:	.byte	0
values:	.subsection 3
	.balign	8
list:

	.data
	.quad	header, names
	.skip	160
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
	.long	1b - text
