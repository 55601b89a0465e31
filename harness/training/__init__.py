"""What every kind of training shares. Only `loop` and its parts import torch.

A method names what it trains in a `Recipe`, claims a folder for it, and calls `fit`:

    with claim(folder, recipe, options.overwrite) as draft:
        if draft:  # else this very checkpoint is already there
            fitted = fit(model, objective, train, valid, schedule, draft, options, device, dtype)
            draft.publish(model.save_pretrained, fitted.report)
    return Checkpoint(folder)
"""
