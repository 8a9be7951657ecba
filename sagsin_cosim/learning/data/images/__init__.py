"""The `data` choices that read colour images: a user's folder, EuroSAT and CIFAR-10."""
