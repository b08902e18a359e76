// All of tutti's core API.
#pragma once

#include <tutti/buffer.hpp>
#include <tutti/config.hpp>
#include <tutti/element.hpp>
#include <tutti/error.hpp>
#include <tutti/future.hpp>
#include <tutti/half.hpp>
#include <tutti/log.hpp>
#include <tutti/mapped.hpp>
#include <tutti/message.hpp>
#include <tutti/offload.hpp>
#include <tutti/options.hpp>
#include <tutti/process_set.hpp>
#include <tutti/promise.hpp>
#include <tutti/ragged.hpp>
#include <tutti/runtime.hpp>
#include <tutti/shape.hpp>
#include <tutti/store.hpp>
#include <tutti/task.hpp>
#include <tutti/trace.hpp>
#include <tutti/value.hpp>
#include <tutti/version.hpp>
#include <tutti/when_all.hpp>
#include <tutti/when_any.hpp>
#include <tutti/where.hpp>
