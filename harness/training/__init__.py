"""What every kind of training shares. Only `loop` and its parts import torch.

A method names what it trains in a `Recipe`, claims a folder for it, and calls `fit`:

    with open_checkpoint(folder, recipe, options.overwrite) as writer:
        if writer:  # else this very checkpoint is already there
            fitted = fit(model, objective, train, valid, schedule, writer, options, device, dtype)
            writer.publish(model.save_pretrained, fitted.report)
    return Checkpoint(folder)
"""
