"""An agent's history, and the view of it that fits in the context budget.

The task and the irreversible actions are always in the view. To make room, long results and
arguments (the "bulk") are cut first. Then the agent's old actions and replies are "folded", which
leaves only a count of them. The user's messages are dropped last.

Each compaction invalidates the provider's prompt cache, so it is done seldom and frees most of the
budget. Between compactions the view only grows.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from weir.bus.errors import ConfigError

from .._content import ChatMessage, Prose, chars_of
from .._models.cache import PromptCache
from .._tools.results import LINE_BYTES
from .exchange import Action, ActionMaker, Exchange, exchanges_of

# Once more exchanges than this hold only stubs, all but the _LATEST of them are folded.
_MAX_STUBS = 24
_LATEST = 6
_FRESH = 3
_NO_RECORDS_CHARS = chars_of(("", ""))
_SILENCE = Exchange(ChatMessage("assistant", ()))
# Without it two requests would run together, and the first would look unanswered.
_FOLDED_REPLY = ChatMessage("assistant", (Prose("[answered]"),))


@dataclass
class Transcript:
    exchanges: list[Exchange] = field(default_factory=list)
    task: Exchange | None = None
    irreversible: Counter[str] = field(default_factory=Counter)
    earlier_irreversible: Counter[str] = field(default_factory=Counter)
    folded_actions: Counter[str] = field(default_factory=Counter)
    folded_messages: int = 0
    has_references: bool = False
    """Whether another actor has handed it an artifact, which it then gets a tool to read."""
    after_failure: bool = False
    """Whether the last task failed after it had acted, which the next one must not overlook."""
    turn: int = 0
    """The number of the latest turn of the session that is in this history."""
    cache: PromptCache = field(default_factory=PromptCache)

    def for_next_task(self) -> Self:
        """A copy, so that a task that fails leaves this one as it was."""
        return replace(
            self,
            exchanges=list(self.exchanges),
            task=None,
            irreversible=Counter(),
            earlier_irreversible=self.earlier_irreversible + self.irreversible,
            folded_actions=self.folded_actions.copy(),
        )

    def note_failed_task(self, irreversible_steps: Sequence[str]) -> None:
        self.after_failure |= bool(irreversible_steps)
        self.earlier_irreversible.update(irreversible_steps)

    def add(self, exchanges: Sequence[Exchange]) -> None:
        """Append exchanges. On the first call for a request, the last of them is the task."""
        self.exchanges += exchanges
        if self.task is None:
            self.task = exchanges[-1]

    @property
    def files(self) -> set[str]:
        """The ids of the files that came with requests, and that compaction has not dropped."""
        return {each.file.id for exchange in self.exchanges for each in exchange.message.files}

    @property
    def latest_from_model(self) -> ChatMessage:
        return self._latest_from_model().message

    @property
    def latest_actions(self) -> Sequence[Action]:
        return self._latest_from_model().actions

    @property
    def awaits_results(self) -> bool:
        return self._latest_from_model().unanswered

    def answer(self, exchanges: Sequence[Exchange]) -> None:
        """Fill in the awaited results from the first exchange, and add any others from hooks."""
        if held := self.files:  # a result that names one of the user's files need not repeat it
            exchanges = [exchanges[0].without_files(held), *exchanges[1:]]
        if (latest := self._latest_from_model()).unanswered:
            index = self._index(latest)
            self.exchanges[index : index + 1] = exchanges
        else:  # a hook has removed the calls while they ran
            self.exchanges += exchanges
        replacing = (action for action in exchanges[0].actions if not action.adds)
        if newest := {action.supersedes: action for action in replacing if action.supersedes}:
            self.exchanges = [exchange.superseded_by(newest) for exchange in self.exchanges]

    def rewrite(self, messages: Sequence[ChatMessage], action_for: ActionMaker) -> None:
        """Take the history as a hook has left it. No hook can erase an irreversible action."""
        exchanges = exchanges_of(messages, self.exchanges, action_for)
        if sum(each.unanswered for each in exchanges) > self.awaits_results:
            raise ConfigError("A hook left a tool call without its result. Keep or remove both.")
        kept = Counter(u.id for each in exchanges for u, a in each.calls if a.irreversible)
        for exchange in reversed(self.exchanges):
            for use, action in exchange.calls:
                kept[use.id] -= action.irreversible
                if action.irreversible and kept[use.id] < 0:
                    self._record_of(exchange)[action.note(use)] += 1
        self.exchanges, self.task = exchanges, self._task_among(exchanges)

    def _task_among(self, exchanges: Sequence[Exchange]) -> Exchange | None:
        """If a hook has changed the task, it is the first request that was not there before."""
        if self.task is None or any(each is self.task for each in exchanges):
            return self.task
        old = set(map(id, self.exchanges))
        new = (each for each in exchanges if id(each) not in old)
        return next((each for each in new if each.message.role == "user"), self.task)

    def messages(self) -> list[ChatMessage]:
        return [message for exchange in self.exchanges for message in exchange.messages]

    def view(self, budget: int) -> list[ChatMessage]:
        """The messages to send. They exceed `budget` only if what must stay does."""
        if len(self.exchanges) > _MAX_STUBS:
            stubs = [exchange for exchange in self._older() if exchange.spent]
            for exchange in stubs[:-_LATEST] if len(stubs) > _MAX_STUBS else ():
                self._fold(exchange)
        if self._size() > budget:
            self._make_room(budget)
        messages, (earlier, now) = self.messages(), self._records()
        if earlier or now:
            # The record of earlier requests goes near the start, so that a new request does not
            # move it and invalidate the cache.
            task = self.task and self.task.message
            start = int(bool(messages) and messages[0].role == "user")
            place = next((n for n, message in enumerate(messages, 1) if message is task), 0)
            if place <= start or self.after_failure:
                earlier, now = "", f"{earlier}\n{now}".strip()
            messages[place:place] = [ChatMessage.from_user(now)] * bool(now)
            messages[start:start] = [ChatMessage.from_user(earlier)] * bool(earlier)
        return messages

    def stale_chars(self) -> int:
        """The size of the results that are still whole, three turns after they came."""
        old = (action for exchange in self.exchanges[:-_FRESH] for action in exchange.actions)
        return sum(len(action.result) for action in old if action.result != action.stub)

    def _latest_from_model(self) -> Exchange:
        for exchange in reversed(self.exchanges):
            if exchange.message.role == "assistant":
                return exchange
        return _SILENCE

    def _index(self, exchange: Exchange) -> int:
        return next(index for index, each in enumerate(self.exchanges) if each is exchange)

    def _older(self) -> list[Exchange]:
        return [exchange for exchange in self.exchanges[:-1] if exchange is not self.task]

    def _size(self) -> int:
        records = self._records()
        extra = chars_of(records) if any(records) else _NO_RECORDS_CHARS
        return sum([each.size for each in self.exchanges]) + extra + 100

    def _make_room(self, budget: int) -> None:
        self.cache.note_compaction()
        if self._crowding(budget, 1 / 2) > 0:
            self._fold_down(budget, 1 / 4, self._own()[:-_LATEST])
        self._fold_down(budget, 3 / 4, self._own())
        if self._crowding(budget, 3 / 4) > 0:
            self._fold_down(budget, 1 / 2, [e for e in self._costliest_first() if e.from_user])
        self._shed_bulk(budget)
        self._clip_latest(budget)

    def _own(self) -> list[Exchange]:
        """The older exchanges that are the agent's, and not the user's."""
        return [exchange for exchange in self._older() if not exchange.from_user]

    def _crowding(self, budget: int, share: float) -> float:
        """By how much the older exchanges, without their bulk, exceed this share of the room."""
        return sum(each.least_size for each in self._older()) - share * self._room(budget)

    def _fold_down(self, budget: int, share: float, exchanges: Iterable[Exchange]) -> None:
        excess = 0.0
        for exchange in exchanges:
            # It is measured again, since the record of irreversible actions grows as they fold.
            if excess <= 0 and (excess := self._crowding(budget, share)) <= 0:
                return
            excess -= self._fold(exchange)

    def _room(self, budget: int) -> int:
        """The part of the budget that is left for the exchanges that can shrink."""
        latest = [each for each in self.exchanges[-1:] if each.actions]
        return budget - self._size() + sum(each.size for each in self._older() + latest)

    def _costliest_first(self) -> list[Exchange]:
        """The older exchanges by size times age, so that a small old fact outlasts a big page."""
        aged = enumerate(reversed(self._older()), 1)
        return [each for _, each in sorted(aged, key=lambda pair: -pair[0] * pair[1].size)]

    def _shed_bulk(self, budget: int) -> None:
        """Shrink older exchanges until their bulk takes at most a quarter of the free room.

        It keeps less than that if the latest results then fit whole.
        """
        older = self._costliest_first()
        bulk = sum(each.size - each.least_size for each in older)
        keep = (self._room(budget) - sum(each.least_size for each in older)) // 4
        if (beside_latest := budget - self._size() + bulk) >= 0:
            keep = min(keep, beside_latest)
        for exchange in older:
            if bulk > keep and exchange.least_size < exchange.size:
                self.exchanges[self._index(exchange)] = exchange.shrunk()
                bulk -= exchange.size - exchange.least_size

    def _clip_latest(self, budget: int) -> None:
        """The longest results are cut first, and short ones beside them stay whole."""
        room, latest = budget, self.exchanges[-1:]
        while latest and latest[0].actions and self._size() > budget and room > LINE_BYTES:
            room = room * 7 // 8
            self.exchanges[-1] = latest[0].clipped(room)

    def _fold(self, exchange: Exchange) -> int:
        """Replace an exchange by a count, and return the size that this frees besides its bulk."""
        self.cache.note_compaction()
        record, index = self._record_of(exchange), self._index(exchange)
        if not (exchange.actions or exchange.from_user):
            self.exchanges[index] = Exchange(_FOLDED_REPLY)
            return exchange.least_size - self.exchanges[index].size
        del self.exchanges[index]
        if exchange.from_user:
            self.folded_messages += 1
            if self.exchanges[index].message == _FOLDED_REPLY:
                return exchange.least_size + self.exchanges.pop(index).size
        for use, action in exchange.calls:
            if action.irreversible:
                record[action.note(use)] += 1
            else:
                self.folded_actions[use.name] += 1
        return exchange.least_size

    def _record_of(self, exchange: Exchange) -> Counter[str]:
        later = self.exchanges[self._index(exchange) :]
        earlier = any(each is self.task for each in later)
        return self.earlier_irreversible if earlier else self.irreversible

    def _records(self) -> tuple[str, str]:
        """The notes on what was folded: earlier work, and this task's irreversible actions."""
        folded = self.folded_messages or self.folded_actions
        if not (folded or self.irreversible or self.earlier_irreversible):
            return "", ""
        lines = []
        if self.folded_messages:
            lines.append(f"{self.folded_messages} earlier messages are no longer shown.")
        if self.folded_actions:
            counts = ", ".join(f"{name} ×{n}" for name, n in self.folded_actions.most_common(20))
            lines.append(f"{self.folded_actions.total()} earlier actions, not shown: {counts}.")
        lines += _listed("for earlier requests:", self.earlier_irreversible)
        now = _listed("for this task. Do not repeat them:", self.irreversible)
        return "\n".join(lines), "\n".join(now)


def _listed(whose: str, notes: Counter[str]) -> list[str]:
    lines = [f"- {note}" + f" (×{n})" * (n > 1) for note, n in notes.items()]
    return [f"Irreversible actions taken {whose}", *lines] if lines else []
