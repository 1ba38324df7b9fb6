"""What was read from the logs, and what was left out."""

from dataclasses import dataclass

from orchestrator.rendering.text import counted


@dataclass(frozen=True, slots=True)
class Summary:
    forms: dict[str, int]  # The number of files of each.
    chats: int
    conversations: int  # Fewer than the chats, if `group_by` joined some.
    messages: int
    left_out: dict[str, int]

    @property
    def found(self) -> str:
        has_several = sum(self.forms.values()) > 1
        forms = [f"{name} ({counted(n, 'file')})" if has_several else name for name, n in self.forms.items()]
        size = counted(self.conversations, "conversation")
        if self.chats != self.conversations:
            size = f"{counted(self.chats, 'chat')} joined into {size}"
        return f"Read as {' and '.join(forms)}: {size}, {counted(self.messages, 'message')}."

    @property
    def omissions(self) -> str:
        """Empty if nothing was left out."""
        counts = "; ".join(f"{what}: {count:,}" for what, count in self.left_out.items())
        return counts and f"Left out: {counts}."
