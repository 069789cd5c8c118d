"""Files with much code take a short path for ordinary functions, and a cache for their bytes."""

from harness.inputs import assemble, symbols
from harness.recipes import AFTER_PUSH, AT_ENTRY, RulesTest

EXIT = "quit: mov $60, %eax; syscall; hlt\n"
# name: (a function, the answers at its labels)
CASES = {
    "loop": ("push %rbx; jmp 2f; a: dec %ebx; 2: jnz a; pop %rbx; b: ret",
             {"a": AFTER_PUSH, "b": AT_ENTRY}),
    "realigned": ("push %rbp; mov %rsp, %rbp; and $-64, %rsp; a: call leaf; leave; b: ret",
                  {"a": "cfa=rbp+16 ra=[cfa-8] fp=[cfa-16]", "b": AT_ENTRY}),
    "saved by a move": ("sub $24, %rsp; mov %rbp, 8(%rsp); xor %ebp, %ebp; a: mov 8(%rsp), %rbp; "
                        "add $24, %rsp; b: ret",
                        {"a": "cfa=rsp+32 ra=[cfa-8] fp=[cfa-24]", "b": AT_ENTRY}),
    "switch": ("push %rbx; cmp $1, %al; ja 9f; and $255, %eax; lea 8f(%rip), %rdx; "
               "movslq (%rdx,%rax,4), %rax; add %rdx, %rax; jmp *%rax; a: cld; b: cld; "
               "9: pop %rbx; ret; .section .rodata; 8: .long a - 8b, b - 8b; .text",
               {"a": AFTER_PUSH, "b": AFTER_PUSH}),
    # The code after the call would pass for the caller's, if the callee were taken to return.
    "no return": ("test %al, %al; jz 1f; ret; 1: push %rbx; call stop; a: hlt; "
                  "stop: push %rbx; b: call quit", {"a": None, "b": AFTER_PUSH}),
    "dead code": ("push %rbx; jz a; hlt; .fill 9, 1, 0x06; a: jz b; hlt; .fill 9, 1, 0x06; "
                  "b: pop %rbx; ret", {"a": AFTER_PUSH}),
    "unbalanced": ("push %rbx; a: ret", {"a": None}),
    "push in a loop": ("1: push %rax; a: jnz 1b; pop %rax; ret", {"a": None}),
}


def functions(count):
    return (f".rept {count}; .p2align 4; push %rbx; .fill 12, 5, 0x05; call leaf; pop %rbx; ret\n"
            ".endr\n")


class Ordinary(RulesTest):
    def test_the_rules_are_those_of_the_general_path(self):
        for name, (body, answers) in CASES.items():
            for count in 0, 300:
                with self.subTest(name, other_functions=count):
                    elf = assemble(f"{functions(count)}.type f, @function; f: {body}\n"
                                   f".p2align 4; leaf: ret\n{EXIT}")
                    self.assert_answers(elf, symbols(elf), {
                        label: f"{answer} inferred" if answer else "none"
                        for label, answer in answers.items()}, ())

    def test_more_code_than_is_kept_in_memory(self):
        """Functions lie across the cache's blocks, and so does a signal trampoline."""
        elf = assemble(".p2align 14; .rept 3400; .p2align 4; push %rbx; .fill 2000, 5, 0x05\n"
                       "call leaf; pop %rbx; ret; .endr; leaf: ret\n"
                       ".p2align 14; .fill 16380, 1, 0x90; restore: mov $15, %rax; syscall\n")
        answers = [answer for *_, answer in self.dumped(elf)]
        self.assertEqual(answers.count(f"{AFTER_PUSH} inferred"), 3400)
        self.assert_answers(elf, symbols(elf), {"restore": "signal inferred"}, ())

    def dumped(self, elf):
        return [line.split(" ", 2) for line in self.deltac("dump", elf).stdout.splitlines()]
