// Distributed training on top of the core API, for any tensor library.
#pragma once

#include <tutti/train/checkpoint.hpp>
#include <tutti/train/classifier.hpp>
#include <tutti/train/elastic.hpp>
#include <tutti/train/gather.hpp>
#include <tutti/train/metrics.hpp>
#include <tutti/train/named.hpp>
#include <tutti/train/sampler.hpp>
#include <tutti/train/strategy.hpp>
#include <tutti/train/trainer.hpp>
#include <tutti/tutti.hpp>
