# Frames whose size is not fixed, or is reached in steps.
	.macro function name
	.p2align 4
	.type \name, %function
\name:
	.endm
	.text
	function leaf
	ret

	function alloca
	push %rbp
fp_pushed: # expect: cfa=rsp+16 ra=[cfa-8] fp=[cfa-16]
	mov %rsp, %rbp
fp_set: # expect: cfa=rbp+16 ra=[cfa-8] fp=[cfa-16]
	sub %rdi, %rsp
allocated: # expect: cfa=rbp+16 ra=[cfa-8] fp=[cfa-16]
	call leaf
	leave
left: # expect: cfa=rsp+8 ra=[cfa-8] fp=same
	ret

	function realigns
	push %rbp
	mov %rsp, %rbp
	and $-64, %rsp
	sub $128, %rsp
realigned: # expect: cfa=rbp+16 ra=[cfa-8] fp=[cfa-16]
	call leaf
	mov %rbp, %rsp
	pop %rbp
realigned_return: # expect: cfa=rsp+8 ra=[cfa-8] fp=same
	ret

# gcc's way to have both.
	function drap
	lea 8(%rsp), %r10
	and $-64, %rsp
drap_rounded: # expect: cfa=r10+0 ra=[cfa-8] fp=same
	push -8(%r10)
	push %rbp
	mov %rsp, %rbp
	push %r10
	sub %rdi, %rsp
drap_body: # expect: cfa=[rbp-8]+0 ra=[cfa-8] fp=[rbp+0]
	call leaf
	mov -8(%rbp), %r10
	leave
	lea -8(%r10), %rsp
drap_return: # expect: cfa=rsp+8 ra=[cfa-8] fp=same
	ret

	function probe_loop
	lea -0x30000(%rsp), %r11
1:
	sub $4096, %rsp
probing: # expect: cfa=r11+196616 ra=[cfa-8] fp=same
	orq $0, (%rsp)
	cmp %r11, %rsp
	jne 1b
probed: # expect: cfa=rsp+196616 ra=[cfa-8] fp=same
	call leaf
	add $0x30000, %rsp
	ret

	function probes_unrolled
	sub $4096, %rsp
	orq $0, (%rsp)
one_page: # expect: cfa=rsp+4104 ra=[cfa-8] fp=same
	sub $4104, %rsp
two_pages: # expect: cfa=rsp+8208 ra=[cfa-8] fp=same
	call leaf
	add $8200, %rsp
	ret
