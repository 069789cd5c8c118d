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

# As OpenSSL's Montgomery code: after a frame of variable size, only rax leads to the CFA.
	function cfa_in_scratch
	mov %rsp, %rax
	test %rdi, %rdi
	jnz 1f
	ret
1:
	sub %rdi, %rsp
	mov %rax, (%rsp)
scratch_call: # expect: cfa=rax+8 ra=[cfa-8] fp=same
	.byte 0xe8
scratch_during_call: # expect: none
	.long clears_rax - . - 4
	mov (%rsp), %rsp
	ret

	function clears_rax
	jz 1f
	ret
1:
	xor %eax, %eax
	ret

# As OpenSSL's AES-GCM: the helper leaves rax alone on every path.
	function cfa_across_helper
	mov %rsp, %rax
	and $-64, %rsp
	.byte 0xe8
during_helper: # expect: cfa=rax+8 ra=[cfa-8] fp=same
	.long keeps_rax - . - 4
after_helper: # expect: cfa=rax+8 ra=[cfa-8] fp=same
	mov %rax, %rsp
	ret

	function keeps_rax
1:
	dec %ecx
	jnz 1b
	ret

# The registers are restored with moves, and then sp rises past their slots.
	function restores_by_moves
	mov %rsp, %r11
	push %rbp
	and $-64, %rsp
	xor %ebp, %ebp
	mov -8(%r11), %rbp
slot_is_live: # expect: cfa=r11+8 ra=[cfa-8] fp=[cfa-16]
	mov %r11, %rsp
slot_is_below_sp: # expect: cfa=rsp+8 ra=[cfa-8] fp=same
	ret

# A rule that names a scratch register ends when that is overwritten.
	function moves_return_address
	pop %rax
	mov %rax, %rdx
return_in_rax: # expect: cfa=rsp+0 ra=rax fp=same
	xor %eax, %eax
return_in_rdx: # expect: cfa=rsp+0 ra=rdx fp=same
	push %rdx
	ret

	function moves_fp
	mov %rbp, %rcx
	mov %rbp, %rsi
	xor %ebp, %ebp
fp_in_rcx: # expect: cfa=rsp+8 ra=[cfa-8] fp=rcx
	xor %ecx, %ecx
fp_in_rsi: # expect: cfa=rsp+8 ra=[cfa-8] fp=rsi
	mov %rsi, %rbp
	ret

	function calls_movers
	push %rax
	call moves_return_address
	call moves_fp
	pop %rax
	ret
