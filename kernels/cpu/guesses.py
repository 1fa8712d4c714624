"""Checking a guess that another thread made at an image's winners.

The guess was made from the network as it stood a few images ago. Only the winners of those
images have changed since, in any way that the guess did not foresee. A neuron that does not win
has no effect on any other. So if no changed neuron wins in the guess, and the guessed winners
still win with the changed neurons beside them, the guess is exact, and no other neuron need run.
"""

from ..neuron import NO_WINNER
from .memory import after, published
from .simd import BLOCK
from .stages import stage
from .workspace import Request, Settings, Workspace

NO_GUESS = -1


@stage
def usable_guess(c: Settings, request: Request, image: int, space: Workspace) -> int:
    """The progress at which this image was guessed, or NO_GUESS if it was not, or on bad ground."""
    guessed_at = published(after(request.guessed_at, image))
    if guessed_at == NO_GUESS:
        return NO_GUESS
    guess, changed = after(request.guesses, image * c.timesteps), space.flags
    for step in range(c.timesteps):
        if guess[step] != NO_WINNER:
            changed[guess[step]] = 0
    for k in range(guessed_at * c.timesteps, image * c.timesteps):
        if request.history[k] != NO_WINNER:
            changed[request.history[k]] = 1
    for step in range(c.timesteps):
        if guess[step] != NO_WINNER and changed[guess[step]]:
            return NO_GUESS
    return guessed_at


@stage
def need_doubtful_blocks(
    c: Settings, request: Request, image: int, guessed_at: int, space: Workspace
) -> None:
    for k in range(guessed_at * c.timesteps, (image + 1) * c.timesteps):
        neuron = request.history[k] if k < image * c.timesteps else request.guesses[k]
        if neuron != NO_WINNER:
            space.needed[neuron // BLOCK] = True


@stage
def guess_held(c: Settings, request: Request, image: int, space: Workspace) -> bool:
    wrong = 0
    for step in range(c.timesteps):
        wrong |= space.winners[step] ^ request.guesses[image * c.timesteps + step]
    return wrong == 0
